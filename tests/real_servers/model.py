"""The scripted model behind every server, in OpenAI's chat and Gemini's API.

It calls two tools and then answers. For the task "fail" it refuses the second call, and for
"count" it says how many messages the user has sent.
"""

import json
import os

from starlette.responses import JSONResponse, Response

from tests.support.protocols import ANSWER_PIECES, ARG_PIECES, ARGS, TOOLS, chunk, server_sent


async def respond(request):
    body = await request.json()
    is_gemini = "contents" in body
    messages = body["contents" if is_gemini else "messages"]
    texts = [json.dumps(message) for message in messages if message["role"] == "user"]
    asked = [text for text in texts if "functionResponse" not in text]
    has_results = json.dumps(messages[-1]) != asked[-1]
    if '"fail"' in asked[-1] and has_results:
        return JSONResponse({"error": {"code": 400, "message": "refused"}}, 400)
    if '"count"' in asked[-1]:
        pieces, tools = ["Turn ", str(len(asked))], ()
    else:
        pieces, tools = (ANSWER_PIECES, ()) if has_results else (["Let me look."], TOOLS)
    is_stream = body.get("stream") or "stream" in request.url.path
    events = list((_gemini if is_gemini else _chat)(pieces, tools, is_stream))
    if is_stream:
        return Response(server_sent(events), media_type="text/event-stream")
    return JSONResponse(events[0])


def _gemini(pieces, tools, is_stream):
    parts = [{"text": "Hmm.", "thought": True}, *({"text": piece} for piece in pieces)]
    parts += [{"functionCall": {"name": tool, "args": ARGS}} for tool in tools]
    usage = {"promptTokenCount": 1000, "candidatesTokenCount": 10}
    if is_stream:
        yield from (
            {"candidates": [{"content": {"role": "model", "parts": [p]}}]} for p in parts[:-1]
        )
        parts = parts[-1:]
    last = {"content": {"role": "model", "parts": parts}, "finishReason": "STOP"}
    yield {"candidates": [last], "usageMetadata": usage, "modelVersion": "gemini-2.5-flash"}


def _chat(pieces, tools, is_stream):
    usage = {"prompt_tokens": 1000, "completion_tokens": 10, "total_tokens": 1010}
    common = {"id": os.urandom(8).hex(), "model": "gpt-4o", "created": 1}
    finish = "tool_calls" if tools else "stop"
    arguments = ARG_PIECES[0] if is_stream else json.dumps(ARGS)
    calls = [
        {"index": index, "id": os.urandom(8).hex(), "type": "function"}
        | {"function": {"name": tool, "arguments": arguments}}
        for index, tool in enumerate(tools)
    ]
    if not is_stream:
        message = {"role": "assistant", "content": "".join(pieces), "tool_calls": calls}
        choice = {"index": 0, "message": message, "finish_reason": finish}
        yield common | {"object": "chat.completion", "choices": [choice], "usage": usage}
        return
    chunks = [chunk(role="assistant", reasoning_content="Hmm.")]
    chunks += [chunk(content=piece) for piece in pieces]
    for call in calls:
        rest = {"index": call["index"], "function": {"arguments": ARG_PIECES[1]}}
        chunks += [chunk(tool_calls=[call]), chunk(tool_calls=[rest])]
    for each in (*chunks, chunk(finish), {"choices": [], "usage": usage}):
        choices = [choice | {"index": 0} for choice in each["choices"]]
        yield common | each | {"object": "chat.completion.chunk", "choices": choices}
    yield "[DONE]"
