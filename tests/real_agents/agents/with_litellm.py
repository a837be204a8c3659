import asyncio
import sys

import litellm

TOOLS = [{"type": "function", "function": {"name": "refund", "parameters": {"type": "object"}}}]
MODEL = "anthropic/claude-sonnet-5-6"

messages = [{"role": "user", "content": sys.argv[1]}]
message = litellm.completion(MODEL, messages, tools=TOOLS).choices[0].message
result = {"role": "tool", "tool_call_id": message.tool_calls[0].id, "content": "refunded 13"}
# Its async calls use another HTTP client.
reply = asyncio.run(litellm.acompletion(MODEL, [*messages, message, result], tools=TOOLS))
print(reply.choices[0].message.content)
