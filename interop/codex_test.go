package interop

import (
	"cmp"
	"encoding/base64"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"reins/client"
	"reins/internal/core/run"
	"reins/internal/model/modeltest"
	"reins/internal/testkit/reinstest"
	"reins/interop/peer"
)

// codexGateway starts a gateway with the config in docs/programs/codex.md, or skips the test. edits
// are pairs of old and new text to replace in that config.
func codexGateway(t *testing.T, api string, script modeltest.Script, edits ...string) *reinstest.Gateway {
	t.Helper()
	installed(t, peer.OpenClaw) // for its Node
	peers, err := filepath.Abs(os.Getenv(peer.Variable))
	if err != nil {
		t.Fatal(err)
	}
	page, err := os.ReadFile("../docs/programs/codex.md")
	if err != nil {
		t.Fatal(err)
	}
	_, config, _ := strings.Cut(string(page), "```yaml\n")
	config, _, _ = strings.Cut(config, "```")
	config = strings.NewReplacer(append(edits, "/opt/codex", peers+"/codex", "./app", "./work")...).Replace(config)
	g := reinstest.New(t, reinstest.ModelConfig(api, modeltest.New(t, script).URL)+config)
	g.Env = append(g.Env, "PATH="+peers+"/node24/bin:/usr/bin:/bin")
	return g.Start()
}

const codexPatch = "*** Begin Patch\n*** Update File: note.txt\n@@\n-old\n+new \"é\"\n*** End Patch\n"

// patchNote is a model script that edits note.txt with the best available tool, and then repeats
// the tool's result.
func patchNote(r modeltest.Request) modeltest.Turn {
	if last := r.Last(); last.Role == run.RoleTool {
		return modeltest.Turn{Pieces: []string{last.Blocks[0].Name, " said: ", last.Blocks[0].Text}}
	}
	call := modeltest.Call{Name: "exec_command", Input: fmt.Sprintf(`{"cmd":%q}`, "apply_patch <<'END'\n"+codexPatch+"END")}
	if slices.Contains(r.Tools, "apply_patch") {
		call = modeltest.Call{Name: "apply_patch", Input: fmt.Sprintf(`{"input":%q}`, codexPatch)}
	} else if slices.Contains(r.Tools, "exec") {
		call = modeltest.Call{Name: "exec", Input: fmt.Sprintf(`{"input":%q}`, fmt.Sprintf("text(await tools.apply_patch(%q))", codexPatch))}
	}
	return modeltest.Turn{Text: "Editing.", Calls: []modeltest.Call{call}}
}

func codexRun(t *testing.T, g *reinstest.Gateway, agent string) client.Run {
	t.Helper()
	if err := os.WriteFile(filepath.Join(g.Workspace, "note.txt"), []byte("old\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	return g.Run(client.RunRequest{Agent: agent, Message: "Bring the note up to date."})
}

func TestCodexEditsAFile(t *testing.T) {
	// Codex picks its tools by the model's name.
	for _, c := range []struct{ agent, model, tool string }{
		{"codex", "", "apply_patch"}, {"codex", "unknown", "exec_command"}, {"codex", "gpt-6-sol", "exec"}, {"codex-acp", "", "apply_patch"},
	} {
		for _, api := range []string{"anthropic", "openai"} {
			t.Run(c.agent+" "+c.tool+" "+api, func(t *testing.T) {
				g := codexGateway(t, api, patchNote, "gpt-5.5", cmp.Or(c.model, "gpt-5.5"))
				r := codexRun(t, g, c.agent)
				if r.State != client.Succeeded || !strings.Contains(r.Output, c.tool+" said: ") {
					t.Fatalf("the run is %s, with %+v and the output %q", r.State, r.Error, r.Output)
				}
				if note, _ := os.ReadFile(filepath.Join(g.Workspace, "note.txt")); string(note) != "new \"é\"\n" {
					t.Errorf("the note is %q after %q", note, r.Output)
				}
				if u := r.Usage; u.InputTokens != 2*12 || u.OutputTokens != 2*5 || u.CostUSD == 0 {
					t.Errorf("the usage is not that of two calls: %+v", u)
				}
			})
		}
	}
}

func TestCodexFindsAToolAndSeesAnImageInTheSandbox(t *testing.T) {
	calls := modeltest.Sequence(
		modeltest.Turn{Calls: []modeltest.Call{{Name: "tool_search", Input: `{"query":"close agent"}`}}},
		modeltest.Turn{Calls: []modeltest.Call{
			{Name: "view_image", Input: `{"path":"dot.png"}`},
			{Name: "multi_agent_v1__close_agent", Input: `{"target":"nobody"}`},
			{Name: "exec_command", Input: `{"cmd":"cat ../reins.yaml || echo confined-$((1+1))"}`},
		}},
	)
	g := codexGateway(t, "anthropic", func(r modeltest.Request) modeltest.Turn {
		if !slices.ContainsFunc(r.Last().Blocks, func(b run.Block) bool { return b.Type == run.BlockFile }) {
			return calls(r)
		}
		var results []string
		for _, m := range r.Messages {
			if m.Role == run.RoleTool {
				results = append(results, m.Blocks[0].Text)
			}
		}
		return modeltest.Turn{Pieces: results}
	})
	dot, _ := base64.StdEncoding.DecodeString("iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR4nGP4z8DwHwAFAAH/iZk9HQAAAABJRU5ErkJggg==")
	if err := os.WriteFile(filepath.Join(g.Workspace, "dot.png"), dot, 0o600); err != nil {
		t.Fatal(err)
	}
	r := codexRun(t, g, "codex")
	for _, part := range []string{"multi_agent_v1__close_agent", "invalid agent id nobody", "confined-2"} {
		if !strings.Contains(r.Output, part) {
			t.Errorf("%q is not in %q; the error is %+v", part, r.Output, r.Error)
		}
	}
}

func TestCodexHandsATaskToASubAgent(t *testing.T) {
	calls := modeltest.Sequence(
		modeltest.Turn{Calls: []modeltest.Call{
			{Name: "collaboration__spawn_agent", Input: `{"message":"count sheep","task_name":"a","fork_turns":"none"}`},
		}},
		modeltest.Turn{Calls: []modeltest.Call{{Name: "collaboration__wait_agent", Input: `{"timeout_ms":10000}`}}},
	)
	g := codexGateway(t, "anthropic", func(r modeltest.Request) modeltest.Turn {
		switch text := r.Last().Text(); {
		case strings.Contains(text, "count sheep"):
			return modeltest.Turn{Text: "nine sheep"}
		case strings.Contains(text, "FINAL_ANSWER"):
			return modeltest.Turn{Text: text}
		}
		return calls(r)
	}, "gpt-5.5", "gpt-6-sol")
	if r := codexRun(t, g, "codex"); !strings.Contains(r.Output, "nine sheep") {
		t.Errorf("the run is %s, with %+v and the output %q", r.State, r.Error, r.Output)
	}
}

func TestABudgetStopsCodex(t *testing.T) {
	endless := modeltest.Sequence(modeltest.Turn{InputTokens: 100_000, Calls: []modeltest.Call{{Name: "exec_command", Input: `{"cmd":"true"}`}}})
	for _, agent := range []string{"codex", "codex-acp"} {
		t.Run(agent, func(t *testing.T) {
			r := codexRun(t, codexGateway(t, "openai", endless, "usd: 2", "usd: 0.2"), agent)
			if r.Error == nil || r.Error.Code != "budget_exceeded" || r.Usage.InputTokens != 200_000 {
				t.Errorf("the run is %s, with %+v and %+v", r.State, r.Error, r.Usage)
			}
		})
	}
}

const responsesScript = `
import OpenAI from "openai";
const [bridge, apiKey] = process.argv.slice(1);
const { responses } = new OpenAI({ baseURL: bridge + "/v1", apiKey, maxRetries: 0 });
const tools = [{ type: "function", name: "weather", parameters: { type: "object" } }, { type: "custom", name: "note" }];
const input = [{ role: "user", content: "How is the weather?" }];
let text = "";
const first = await responses.stream({ model: "test", tools, input })
  .on("response.output_text.delta", (e) => (text += e.delta)).finalResponse();
const [, call, note] = first.output;
console.log(text, first.status, first.usage.total_tokens, note.input);
input.push(...first.output, { type: "custom_tool_call_output", call_id: note.call_id, output: "noted" },
  { type: "function_call_output", call_id: call.call_id, output: "sunny in " + JSON.parse(call.arguments).city });
console.log((await responses.create({ model: "test", tools, input })).output_text);
await responses.create({ model: "test", input, previous_response_id: first.id }).catch((e) => console.log(e.status, e.type));
await responses.stream({ model: "test", input: "cut" }).finalResponse().catch((e) => console.log(e.code));
`

func TestOfficialSDKThroughResponses(t *testing.T) {
	for _, api := range []string{"anthropic", "openai"} {
		t.Run(api, func(t *testing.T) {
			script := node(t)
			model := modeltest.New(t, func(r modeltest.Request) modeltest.Turn {
				if last := r.Last(); last.Role == run.RoleTool {
					return modeltest.Turn{Text: "It is " + last.Blocks[0].Text}
				}
				return modeltest.Turn{Pieces: []string{"Let me ", "look."}, Cut: r.Last().Text() == "cut",
					Calls: []modeltest.Call{{Name: "weather", Input: `{"city":"Oslo"}`}, {Name: "note", Input: `{"input":"raw"}`}}}
			})
			bridge, key := startBridge(t, reinstest.ModelConfig(api, model.URL))
			want := "Let me look. completed 17 raw\nIt is sunny in Oslo\n400 invalid_request_error\nmodel_unavailable\n"
			if got := script(responsesScript, bridge, key); got != want {
				t.Errorf("the client printed\n%swant\n%s", got, want)
			}
		})
	}
}
