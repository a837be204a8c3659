import { openai } from "@ai-sdk/openai";
import { stepCountIs, streamText, tool } from "ai";
import { z } from "zod";

const refund = tool({
  inputSchema: z.object({ order: z.number() }),
  execute: async ({ order }) => `refunded ${order}`,
});
const result = streamText({
  model: openai("gpt-4o"),
  prompt: process.argv[2],
  tools: { refund },
  stopWhen: stepCountIs(3),
});
console.log(await result.text);
