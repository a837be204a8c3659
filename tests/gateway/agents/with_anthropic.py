from anthropic import Anthropic

TOOLS = [{"name": "refund", "input_schema": {"type": "object"}}]


def main(task):
    client, messages = Anthropic(), [{"role": "user", "content": task}]
    while True:
        with client.messages.stream(
            model="claude-sonnet-5-6", max_tokens=100, messages=messages, tools=TOOLS
        ) as stream:
            [block] = stream.get_final_message().content
        if block.type == "text":
            return block.text
        result = f"refunded {block.input['order']}"
        answer = {"type": "tool_result", "tool_use_id": block.id, "content": result}
        messages += [
            {"role": "assistant", "content": [block]},
            {"role": "user", "content": [answer]},
        ]
