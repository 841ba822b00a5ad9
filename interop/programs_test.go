package interop

import (
	"crypto/rand"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"reins/client"
	"reins/internal/core/run"
	"reins/internal/model/modeltest"
	"reins/internal/testkit/reinstest"
	"reins/interop/peer"
)

// program is a coding program, set up as its page in docs/programs says.
type program struct {
	page, agent string
	// write and shell are its tools, each with the format of its input.
	write, shell modeltest.Call
}

var (
	claudeWrite = modeltest.Call{Name: "Write", Input: `{"file_path":%q,"content":%q}`}
	claudeShell = modeltest.Call{Name: "Bash", Input: `{"command":%q}`}
	claudeACP   = program{"claude-acp", "claude", claudeWrite, claudeShell}
	claudeCode  = program{"claude-code", "claude", claudeWrite, claudeShell}
	oneShots    = []program{
		claudeCode,
		{"pi", "pi", modeltest.Call{Name: "write", Input: `{"path":%q,"content":%q}`}, modeltest.Call{Name: "bash", Input: `{"command":%q}`}},
		{
			"opencode", "opencode",
			modeltest.Call{Name: "write", Input: `{"filePath":%q,"content":%q}`},
			modeltest.Call{Name: "bash", Input: `{"command":%q,"description":"Run it"}`},
		},
	}
)

// programGateway is a gateway whose agent is a program.
type programGateway struct {
	*reinstest.Gateway
	t     *testing.T
	model *modeltest.Server
	agent string
	// word is random. The model writes it to files, and starts its final reply with it.
	word string
}

var (
	pageConfig         = regexp.MustCompile("(?s)```yaml\n(agents:\n.*?)```")
	instructionPattern = regexp.MustCompile(`ORDER (write|run|spin|fail) ([^;]*);`)
)

// start starts a gateway with the config on the program's page. more is an extra line of YAML for
// the agent, or "rules: " and rules to add to its policy. edits are pairs of old and new text to replace in the config.
func (p program) start(t *testing.T, api, more string, edits ...string) *programGateway {
	installed(t, peer.OpenClaw) // for its Node
	dir, err := filepath.Abs(os.Getenv(peer.Variable))
	page, pageErr := os.ReadFile("../docs/programs/" + p.page + ".md")
	config := pageConfig.FindStringSubmatch(string(page))
	if err != nil || config == nil {
		t.Fatalf("the page has no config: %v, %v", err, pageErr)
	}
	g := &programGateway{t: t, agent: p.agent, word: rand.Text()}
	g.model = modeltest.New(t, func(r modeltest.Request) modeltest.Turn { return p.answer(g, r) })
	agents := strings.NewReplacer(append(edits, "/opt/codex", dir+"/codex", "./app", "./work")...).Replace(config[1])
	if rules, ok := strings.CutPrefix(more, "rules: "); ok && strings.Contains(agents, "rules:\n") {
		agents, more = strings.Replace(agents, "rules:\n", "rules:\n        - "+strings.ReplaceAll(rules, "}, {", "}\n        - {")+"\n", 1), ""
	} else if ok {
		more = "policy: {rules: [" + rules + "]}"
	}
	agents = regexp.MustCompile("(?m)^  "+p.agent+":.*").ReplaceAllString(agents, "$0\n    "+more)
	g.Gateway = reinstest.New(t, reinstest.ModelConfig(api, g.model.URL)+agents)
	g.Env = append(g.Env, fmt.Sprintf("PATH=%s/programs/bin:%[1]s/node24/bin:/usr/bin:/bin", dir))
	g.Start()
	return g
}

// answer is the model's script. It obeys the latest "ORDER verb argument;" in the prompt with one
// tool call or, for the verb "spin", with endless calls.
func (p program) answer(g *programGateway, r modeltest.Request) modeltest.Turn {
	var verb, arg string
	var results []string
	for _, m := range r.Messages {
		if m.Role == run.RoleTool {
			results = append(results, m.Blocks[0].Text)
		} else if all := instructionPattern.FindAllStringSubmatch(m.Text(), -1); all != nil {
			verb = all[len(all)-1][1]
			arg = all[len(all)-1][2]
			results = nil
		}
	}
	call := p.write
	switch {
	case verb == "" || !slices.Contains(r.Tools, call.Name):
		return modeltest.Turn{Text: g.word}
	case verb == "fail":
		return modeltest.Turn{Status: 400, Body: `{"type":"error","error":{"type":"invalid_request_error","message":"` + g.word + `"}}`}
	case verb == "spin":
		call.Input = fmt.Sprintf(call.Input, filepath.Join(g.Workspace, rand.Text()), g.word)
		return modeltest.Turn{Calls: []modeltest.Call{call}, InputTokens: 40_000}
	case results != nil:
		return modeltest.Turn{Text: g.word + " " + results[0]}
	case verb == "write":
		call.Input = fmt.Sprintf(call.Input, filepath.Join(g.Workspace, arg), g.word)
	default:
		call = modeltest.Call{Name: p.shell.Name, Input: fmt.Sprintf(p.shell.Input, arg)}
	}
	return modeltest.Turn{Calls: []modeltest.Call{call}}
}

// runInstruction submits an instruction, answers its approval requests with decide, and returns the
// ended run.
func (g *programGateway) runInstruction(text string, decide func(client.Approval) string) client.Run {
	g.t.Helper()
	request := client.RunRequest{Agent: g.agent, SessionKey: "agent:" + g.agent + ":main", Message: "ORDER " + text + ";"}
	r, err := g.Client.Submit(g.t.Context(), request)
	reinstest.Until(g.t, "the run ends", func() bool {
		if err != nil {
			g.t.Fatal(err)
		}
		list, _ := g.Client.Approvals(g.t.Context(), client.ApprovalQuery{State: "pending"})
		for _, a := range list.Approvals {
			if decide == nil {
				g.t.Fatalf("a question was not expected: %+v", a)
			} else if _, err := g.Client.Decide(g.t.Context(), a.ID, client.Decision{Decision: decide(a)}); err != nil {
				g.t.Fatal(err)
			}
		}
		r, err = g.Client.Run(g.t.Context(), r.ID)
		return r.State.Ended()
	})
	return r
}

// requireSuccess calls runInstruction, and requires the run to succeed with the model's reply.
func (g *programGateway) requireSuccess(text string, decide func(client.Approval) string) client.Run {
	g.t.Helper()
	r := g.runInstruction(text, decide)
	if r.State != client.Succeeded || !strings.HasPrefix(r.Output, g.word) {
		g.t.Fatalf("%s: the run did not end with the model's reply: %s, %+v, %q", text, r.State, r.Error, r.Output)
	}
	return r
}

func (g *programGateway) requireFile(name, want string) {
	g.t.Helper()
	if got, _ := os.ReadFile(filepath.Join(g.Workspace, name)); string(got) != want {
		g.t.Errorf("%s holds %q, want %q", name, got, want)
	}
}

// requireUsage requires the first run to have been charged for every call to the model.
func (g *programGateway) requireUsage(r client.Run) {
	g.t.Helper()
	calls := int64(len(g.model.Requests()))
	if u := r.Usage; calls < 2 || u.InputTokens != 12*calls || u.OutputTokens != 5*calls {
		g.t.Errorf("after %d calls, the usage is %+v", calls, u)
	}
}

func eachProvider(t *testing.T, p program, more string, test func(*testing.T, *programGateway)) {
	for _, api := range []string{"anthropic", "openai"} {
		t.Run(p.page+"/"+api, func(t *testing.T) { test(t, p.start(t, api, more)) })
	}
}

func TestAOneShotProgramWorksInTheSandbox(t *testing.T) {
	for _, p := range oneShots {
		eachProvider(t, p, "", func(t *testing.T, g *programGateway) {
			g.requireUsage(g.requireSuccess("write a.txt", nil))
			g.requireFile("a.txt", g.word)
			// The program's shell can use the workspace, but cannot list the folder above it.
			g.requireSuccess("run cp a.txt b.txt && ls .. >above.txt", nil)
			g.requireFile("b.txt", g.word)
			g.requireFile("above.txt", "")
		})
	}
}

func TestABudgetStopsAProgram(t *testing.T) {
	for _, p := range append(oneShots, claudeACP) {
		t.Run(p.page, func(t *testing.T) {
			g := p.start(t, "anthropic", "budget: {usd: 0.1}")
			r := g.runInstruction("spin on", func(client.Approval) string { return "approved" })
			if r.Error == nil || r.Error.Code != "budget_exceeded" || r.Usage.InputTokens == 0 || r.Usage.InputTokens > 120_000 {
				t.Errorf("the run ended %s with %+v, after %+v", r.State, r.Error, r.Usage)
			}
			g.requireSuccess("run true", nil) // the next run has a budget of its own
		})
	}
}

func TestAProvidersRefusalFailsAProgramsRun(t *testing.T) {
	for _, p := range append(oneShots, claudeACP) {
		t.Run(p.page, func(t *testing.T) {
			g := p.start(t, "anthropic", "")
			if r := g.runInstruction("fail now", nil); r.Error == nil || !strings.Contains(r.Error.Message, g.word) {
				t.Errorf("the run ended %s with %+v, and printed %q", r.State, r.Error, r.Output)
			}
			g.requireSuccess("run true", nil)
		})
	}
}

func TestClaudeAsksThroughACP(t *testing.T) {
	const ask = "rules: {action: APPLY_PATCH, effect: ask}, {action: RUN_SHELL_FREEFORM, effect: ask}"
	eachProvider(t, claudeACP, ask, func(t *testing.T, g *programGateway) {
		answer := func(text, action, summary, decision string) client.Run {
			t.Helper()
			asked := 0
			r := g.requireSuccess(text, func(a client.Approval) string {
				asked++
				if a.Action != action || !strings.Contains(a.Summary, summary) {
					t.Errorf("%s: the question is %+v", text, a)
				}
				return decision
			})
			if asked != 1 {
				t.Errorf("%s: there were %d questions", text, asked)
			}
			return r
		}
		g.requireUsage(answer("write a.txt", "APPLY_PATCH", "a.txt:\n"+g.word, "approved"))
		answer("write b.txt", "APPLY_PATCH", "b.txt", "denied")
		answer("run rm a.txt", "RUN_SHELL_FREEFORM", "rm a.txt", "denied")
		answer("run cp a.txt g.txt", "RUN_SHELL_FREEFORM", "cp a.txt g.txt", "approved")
		g.requireFile("a.txt", g.word)
		g.requireFile("b.txt", "")
		g.requireFile("g.txt", g.word)

		// Only the program's own session has the first run's tool call.
		requireSession := func(when string) {
			g.requireSuccess("run true", nil)
			requests := g.model.Requests()
			if !slices.ContainsFunc(requests[len(requests)-1].Messages, func(m run.Message) bool {
				return len(m.Calls()) > 0 && m.Calls()[0].Name == "Write" && strings.Contains(string(m.Calls()[0].Input), "a.txt")
			}) {
				t.Errorf("%s, the first run's session was not carried on", when)
			}
		}
		requireSession("in one process")
		g.Stop()
		g.Start()
		requireSession("after a restart")
	})
}
