// A route for the AI SDK's useChat, on the port that is its argument.
import http from "node:http";
import { json } from "node:stream/consumers";
import { createOpenAICompatible } from "@ai-sdk/openai-compatible";
import { convertToModelMessages, stepCountIs, streamText, tool } from "ai";
import { z } from "zod";

const baseURL = process.env.OPENAI_BASE_URL;
const model = createOpenAICompatible({ name: "script", baseURL, includeUsage: true })("gpt-4o");
const onAnOrder = tool({ inputSchema: z.object({ order: z.number() }), execute: async () => "done" });

function messageMetadata({ part }) {
  if (part.type === "finish") return { model: "gpt-4o", totalUsage: part.totalUsage };
}

async function reply(request, response) {
  const messages = await convertToModelMessages((await json(request)).messages);
  const tools = { lookup: onAnOrder, refund: onAnOrder };
  const result = streamText({ model, messages, tools, stopWhen: stepCountIs(5) });
  result.pipeUIMessageStreamToResponse(response, { messageMetadata });
}

http.createServer(reply).listen(Number(process.argv[2]), "127.0.0.1");
