import json

from openai import OpenAI

client = OpenAI()
TOOLS = [{"type": "function", "function": {"name": "refund", "parameters": {"type": "object"}}}]


def main(task):
    messages = [{"role": "user", "content": task}]
    while True:
        reply = client.chat.completions.create(model="gpt-4o", messages=messages, tools=TOOLS)
        message = reply.choices[0].message
        if not message.tool_calls:
            return message.content
        messages.append(message)
        for call in message.tool_calls:
            result = f"refunded {json.loads(call.function.arguments)['order']}"
            messages.append({"role": "tool", "tool_call_id": call.id, "content": result})
