package interop

import (
	"testing"

	"reins/internal/core/run"
	"reins/internal/model/modeltest"
	"reins/internal/testkit/expect"
	"reins/internal/testkit/reinstest"
)

const completionScript = `
import OpenAI from "openai";
const [url, apiKey] = process.argv.slice(1);
const client = new OpenAI({ baseURL: url + "/v1", apiKey });
const ask = (content) => ({ model: "openclaw/main", messages: [{ role: "user", content }] });
console.log((await client.models.list()).data[0].id, (await client.models.retrieve("openclaw/main")).id);

const stream = client.chat.completions.stream({ ...ask("time"), stream_options: { include_usage: true } });
const { choices: [choice], usage } = await stream.finalChatCompletion();
console.log(JSON.stringify(choice.message.content), choice.finish_reason, usage.total_tokens);

console.log((await client.chat.completions.create({ ...ask("hi"), model: "echo" })).choices[0].message.content);
await client.chat.completions.create(ask("fail")).catch((e) => console.log(e.status, e.code));
try {
  for await (const _ of await client.chat.completions.create({ ...ask("fail later"), stream: true }));
} catch (e) {
  console.log(e instanceof OpenAI.APIError, e.code);
}
`

func TestOfficialOpenAIClientTalksToAnAgent(t *testing.T) {
	script := node(t)
	model := modeltest.New(t, func(r modeltest.Request) modeltest.Turn {
		question := r.Messages[0].Text()
		afterTool := r.Last().Role == run.RoleTool
		switch {
		case question == "fail", question == "fail later" && afterTool:
			return modeltest.Turn{Status: 401, Body: "no"}
		case afterTool:
			return modeltest.Turn{Pieces: []string{"It is ", "late."}}
		}
		return modeltest.Turn{Pieces: []string{"Let me ", "look."}, Calls: []modeltest.Call{{Name: "current_time"}}}
	})
	g := reinstest.New(t, reinstest.ModelConfig("anthropic", model.URL)).Start()
	expect.Equal(t, "what the client printed", script(completionScript, g.URL, g.Token), `main openclaw/main
"Let me look.\n\nIt is late." stop 34
Echo: hi
502 model_unavailable
true model_unavailable
`)
	expect.Equal(t, "model calls, with no failed run repeated", len(model.Requests()), 5)
}
