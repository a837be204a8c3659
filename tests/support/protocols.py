"""One turn of an agent, as each protocol's server sends it.

The agent thinks, says "Let me look.", calls `lookup` and `refund`, and answers "Room 12.". Its two
calls of gpt-4o take 2,000 tokens in, of which 1,800 are cached, and 20 out. An event is its data,
or a pair of its name and its data.
"""

import json

TOOLS = ("lookup", "refund")
ARGS = {"order": 13}
ARG_PIECES = ('{"order"', ": 13}")
ANSWER_PIECES = ("Room ", "12.")


def server_sent(events):
    blocks = []
    for event in events:
        name, data = event if isinstance(event, tuple) else (None, event)
        blocks.append(f"event: {name}\n" if name else "")
        blocks.append(f"data: {data if isinstance(data, str) else json.dumps(data)}\n\n")
    return "".join(blocks)


def chunk(finish=None, **delta):
    return {"model": "gpt-4o", "choices": [{"delta": delta, "finish_reason": finish}]}


def chat():
    tokens = {"prompt_tokens": 1000, "completion_tokens": 10}
    usage = {"choices": [], "usage": tokens | {"prompt_tokens_details": {"cached_tokens": 900}}}
    yield from (chunk(reasoning_content="Hmm."), chunk(content="Let me look."))
    for tool in TOOLS:  # With no index, as some servers send them.
        yield chunk(tool_calls=[{"function": {"name": tool, "arguments": ARG_PIECES[0]}}])
        yield chunk(tool_calls=[{"function": {"arguments": ARG_PIECES[1]}}])
    yield from (chunk("tool_calls"), usage)
    yield from (chunk(content=piece) for piece in ANSWER_PIECES)
    yield from (chunk("stop"), usage, "[DONE]")


def responses():
    def said(text):
        return {"type": "message", "role": "assistant", "content": [{"type": "text", "text": text}]}

    def completed(*output):
        usage = {"input_tokens": 1000, "output_tokens": 10}
        usage["input_tokens_details"] = {"cached_tokens": 900}
        response = {"model": "gpt-4o", "output": output, "usage": usage}
        return {"type": "response.completed", "response": response}

    calls = [
        {"type": "function_call", "call_id": tool, "name": tool, "arguments": json.dumps(ARGS)}
        for tool in TOOLS
    ]
    yield {"type": "response.created", "response": {}}
    yield {"type": "response.reasoning_summary_text.delta", "delta": "Hmm."}
    yield {"type": "response.function_call_arguments.delta", "delta": ARG_PIECES[0]}
    yield completed(said("Let me look."), *calls)
    yield {"type": "response.created", "response": {}}
    yield from ({"type": "response.output_text.delta", "delta": p} for p in ANSWER_PIECES)
    yield completed(said("Room 12."))


def ai_sdk():
    yield from ({"type": "start"}, {"type": "start-step"})
    yield {"type": "reasoning-delta", "id": "r", "delta": "Hmm."}
    yield {"type": "text-delta", "id": "t", "delta": "Let me look."}
    for tool in TOOLS:
        call = {"toolCallId": tool}
        yield call | {"type": "tool-input-start", "toolName": tool}
        yield from (call | {"type": "tool-input-delta", "inputTextDelta": p} for p in ARG_PIECES)
        yield call | {"type": "tool-input-available", "toolName": tool, "input": ARGS}
        yield call | {"type": "tool-output-available", "output": "done"}
    yield from ({"type": "finish-step"}, {"type": "start-step"})
    yield from ({"type": "text-delta", "id": "t", "delta": piece} for piece in ANSWER_PIECES)
    usage = {"inputTokens": 2000, "outputTokens": 20, "cachedInputTokens": 1800}
    yield {"type": "finish", "messageMetadata": {"model": "gpt-4o", "totalUsage": usage}}
    yield "[DONE]"


def ag_ui():
    yield {"type": "RUN_STARTED"}
    yield {"type": "REASONING_MESSAGE_CONTENT", "messageId": "r", "delta": "Hmm."}
    yield {"type": "TEXT_MESSAGE_CHUNK", "messageId": "1", "delta": "Let me look."}
    for tool in TOOLS:
        yield {"type": "TOOL_CALL_START", "toolCallId": tool, "toolCallName": tool}
        yield from ({"type": "TOOL_CALL_ARGS", "toolCallId": tool, "delta": p} for p in ARG_PIECES)
    yield from ({"type": "TOOL_CALL_RESULT", "toolCallId": t, "content": "done"} for t in TOOLS)
    for piece in ANSWER_PIECES:
        yield {"type": "TEXT_MESSAGE_CONTENT", "messageId": "2", "delta": piece}
    earlier = {"role": "assistant", "toolCalls": [{"id": "0", "function": {"name": "old"}}]}
    messages = [earlier, {"role": "user", "content": "Hi"}]
    messages.append({"role": "assistant", "content": "Room 12."})
    yield {"type": "MESSAGES_SNAPSHOT", "messages": messages}
    usage = {"inputTokens": 2000, "outputTokens": 20, "cachedInputTokens": 1800}
    yield {"type": "RUN_FINISHED", "usage": [{"model": "gpt-4o", **usage}]}


_LANGGRAPH_START = ("metadata", {"run_id": "r", "attempt": 1})
_LANGCHAIN_ENDING = {
    "response_metadata": {"model_name": "gpt-4o", "finish_reason": "stop"},
    "usage_metadata": {
        "input_tokens": 1000,
        "output_tokens": 10,
        "input_token_details": {"cache_read": 900},
    },
}


def langchain_messages():
    content = [{"type": "thinking", "thinking": "Hmm."}, {"type": "text", "text": "Let me look."}]
    calls = [{"id": tool, "name": tool, "args": ARGS} for tool in TOOLS]
    return [
        {"type": "ai", "id": "0", "content": "", "tool_calls": [{"name": "old", "args": {}}]},
        {"type": "human", "id": "1", "content": "Hi"},
        {"type": "ai", "id": "2", "content": content, "tool_calls": calls, **_LANGCHAIN_ENDING},
        *({"type": "tool", "id": tool, "tool_call_id": tool, "content": "done"} for tool in TOOLS),
        {"type": "ai", "id": "3", "content": "Room 12.", **_LANGCHAIN_ENDING},
    ]


def langgraph_values():
    yield _LANGGRAPH_START
    yield from (("values", {"messages": langchain_messages()[:end]}) for end in (2, 3, 5, 6))


def langgraph_updates():
    yield _LANGGRAPH_START
    yield from (("updates", {"node": {"messages": [m]}}) for m in langchain_messages()[2:])


def langgraph_messages():
    def piece(message_id, **fields):
        return "messages", [{"type": "AIMessageChunk", "id": message_id, **fields}, {}]

    yield from (_LANGGRAPH_START, piece("2", content="Let me look."))
    for index, tool in enumerate(TOOLS):
        yield piece("2", tool_call_chunks=[{"index": index, "id": tool, "name": tool, "args": ""}])
        yield from (piece("2", tool_call_chunks=[{"index": index, "args": p}]) for p in ARG_PIECES)
    yield piece("2", **_LANGCHAIN_ENDING)
    yield from (("messages", [result, {}]) for result in langchain_messages()[3:5])
    yield from (piece("3", content=text) for text in ANSWER_PIECES)
    yield piece("3", **_LANGCHAIN_ENDING)


def adk():
    def event(*parts, **fields):
        return {"author": "shop", "invocationId": "e", "content": {"parts": parts}, **fields}

    usage = {"promptTokenCount": 1000, "candidatesTokenCount": 10, "cachedContentTokenCount": 900}
    model = {"modelVersion": "gpt-4o", "usageMetadata": usage}
    calls = [{"functionCall": {"id": tool, "name": tool, "args": ARGS}} for tool in TOOLS]
    yield event({"text": "Hmm.", "thought": True}, {"text": "Let me look."}, *calls, **model)
    yield event(*({"functionResponse": {"id": t, "name": t, "response": "done"}} for t in TOOLS))
    yield from (event({"text": piece}, partial=True, **model) for piece in ANSWER_PIECES)
    yield event({"text": "Hmm.", "thought": True}, {"text": "Room 12."}, **model)


def a2a_status(state, *parts):
    message = {"role": "ROLE_AGENT", "parts": parts}
    status = {"state": f"TASK_STATE_{state}", "message": message}
    return {"jsonrpc": "2.0", "result": {"statusUpdate": {"taskId": "t", "status": status}}}


def a2a():
    yield a2a_status("WORKING", {"text": "Let me look."})
    for tool in TOOLS:
        call = {"id": tool, "name": tool, "args": ARGS}
        yield a2a_status("WORKING", {"data": call, "metadata": {"adk_type": "function_call"}})
    for position, piece in enumerate(ANSWER_PIECES):
        artifact = {"artifactId": "a", "parts": [{"kind": "text", "text": piece}]}
        update = {"kind": "artifact-update", "artifact": artifact, "append": position > 0}
        yield {"jsonrpc": "2.0", "result": update}
    yield a2a_status("COMPLETED", {"text": "Done."})


STREAMS = {
    stream.__name__: list(stream())
    for stream in (
        *(chat, responses, ai_sdk, ag_ui, adk, a2a),
        *(langgraph_values, langgraph_updates, langgraph_messages),
    )
}
