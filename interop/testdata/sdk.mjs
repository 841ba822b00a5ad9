// Streams a tool call with an official client, and then sends the call's result.
import Anthropic from "@anthropic-ai/sdk";
import OpenAI from "openai";

const [sdk, bridge, apiKey] = process.argv.slice(1);
const schema = { type: "object", properties: { city: { type: "string" } }, required: ["city"] };
const messages = [{ role: "user", content: "How is the weather?" }];

if (sdk === "anthropic") {
  const client = new Anthropic({ baseURL: bridge, apiKey, maxRetries: 0 });
  const turn = async () => {
    let text = "";
    const tools = [{ name: "weather", input_schema: schema }];
    const reply = await client.messages.stream({ model: "test", max_tokens: 100, tools, messages })
      .on("text", (delta) => (text += delta)).finalMessage();
    console.log(text, "|", reply.stop_reason, "|", reply.usage.input_tokens, reply.usage.output_tokens);
    messages.push({ role: "assistant", content: reply.content });
    return reply.content.find((block) => block.type === "tool_use");
  };
  const call = await turn();
  console.log(call.name);
  messages.push({ role: "user", content: [{ type: "tool_result", tool_use_id: call.id, content: `sunny in ${call.input.city}` }] });
  await turn();
} else {
  const client = new OpenAI({ baseURL: `${bridge}/v1`, apiKey, maxRetries: 0 });
  const turn = async () => {
    let text = "";
    const tools = [{ type: "function", function: { name: "weather", parameters: schema } }];
    const { choices: [choice], usage } = await client.chat.completions
      .stream({ model: "test", tools, messages, stream_options: { include_usage: true } })
      .on("content", (delta) => (text += delta)).finalChatCompletion();
    console.log(text, "|", choice.finish_reason, "|", usage.prompt_tokens, usage.completion_tokens);
    messages.push(choice.message);
    return choice.message.tool_calls?.[0];
  };
  const call = await turn();
  console.log(call.function.name);
  messages.push({ role: "tool", tool_call_id: call.id, content: `sunny in ${JSON.parse(call.function.arguments).city}` });
  await turn();
}
