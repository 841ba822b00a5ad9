// Package guard tests the built-in agent and the guard around it, on the built binary.
package guard

import (
	"cmp"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"reins/client"
	"reins/internal/core/run"
	"reins/internal/host/sandbox"
	"reins/internal/model/modeltest"
	"reins/internal/testkit/expect"
	"reins/internal/testkit/machine"
	"reins/internal/testkit/reinstest"
)

func TestMain(m *testing.M) {
	sandbox.Main()
	reinstest.Main(m)
}

// setup describes a gateway. model and agent are members of YAML flow mappings, and yaml is
// top-level config.
type setup struct {
	api   string // anthropic by default
	model string // of the model "test"; $1 for a million tokens by default
	agent string // of the agent "main"
	yaml  string
	// script answers first. If it returns nil, defaultTurn answers.
	script func(modeltest.Request) *modeltest.Turn
	// machine is the kind that the gateway runs on. prepare fills its folders before it starts.
	machine machine.Machine
	prepare func(*fixture)
}

const (
	allowAll = "policy: {default: allow}"
	// unconfined is for tests that run commands but are not about the sandbox.
	unconfined = "sandbox: off"
	session    = "agent:main:chat"
)

type fixture struct {
	*reinstest.Gateway
	t     *testing.T
	model *modeltest.Server
}

// start marks the test as parallel, and returns a running gateway. Its agents
// are main and other, on different models, and plain, with the default workspace.
func start(t *testing.T, s setup) *fixture {
	t.Helper()
	t.Parallel()
	model := modeltest.New(t, func(r modeltest.Request) modeltest.Turn {
		if s.script != nil {
			if turn := s.script(r); turn != nil {
				return *turn
			}
		}
		return defaultTurn(r)
	})
	yaml := strings.Replace(reinstest.ModelConfig(cmp.Or(s.api, "anthropic"), model.URL),
		"price: {input: 1, output: 1}", cmp.Or(s.model, "price: {input: 1, output: 1}"), 1)
	g := reinstest.New(t, yaml+`  second: {provider: fake, model: second-model, price: {input: 2, output: 2}}
agents:
  main: {model: test, workspace: ./work, `+s.agent+`}
  other: {model: second, workspace: ./work, `+s.agent+`}
  plain: {model: test, `+s.agent+"}\n"+s.yaml)
	f := &fixture{g, t, model}
	if s.prepare != nil {
		s.prepare(f)
	}
	g.StartOn(s.machine)
	return f
}

// defaultTurn makes the tool calls in a message built by callsMessage. Otherwise it answers "notes"
// to a request for a summary, and "ok" to any other.
func defaultTurn(r modeltest.Request) modeltest.Turn {
	var calls []modeltest.Call
	if summarising(r) {
		return modeltest.Turn{Text: "notes"}
	} else if json.Unmarshal([]byte(lastUserText(r)), &calls) == nil {
		return modeltest.Turn{Calls: calls}
	}
	return modeltest.Turn{Text: "ok"}
}

func summarising(r modeltest.Request) bool { return strings.HasPrefix(r.System, "You keep notes") }

// lastUserText returns the text of the request's last message, if that message is the user's.
func lastUserText(r modeltest.Request) string {
	if last := r.Last(); last.Role == run.RoleUser {
		return last.Blocks[len(last.Blocks)-1].Text
	}
	return ""
}

func callsMessage(calls ...modeltest.Call) string { return string(run.JSON(calls)) }

// call takes its input as pairs of names and values.
func call(name string, pairs ...any) modeltest.Call {
	input := map[string]any{}
	for pair := range slices.Chunk(pairs, 2) {
		input[pair[0].(string)] = pair[1]
	}
	return modeltest.Call{Name: name, Input: string(run.JSON(input))}
}

func read(path string) modeltest.Call { return call("read_file", "path", path) }
func write(path, content string) modeltest.Call {
	return call("write_file", "path", path, "content", content)
}
func shell(line string) modeltest.Call { return call("run_command", "command", line) }

func (g *fixture) submit(message string) string {
	g.t.Helper()
	return expect.Must(g.Client.Submit(g.t.Context(), client.RunRequest{Message: message, SessionKey: session})).ID
}

// waitForEnd waits for a run to end, and requires the given error code, or success if code is
// empty.
func (g *fixture) waitForEnd(id, code string) client.Run {
	g.t.Helper()
	r := expect.Must(g.Client.Wait(g.t.Context(), id))
	got := ""
	if r.Error != nil {
		got = r.Error.Code
	}
	if got != code {
		g.t.Fatalf("the run is %s with error %v, want code %q", r.State, r.Error, code)
	}
	return r
}

func (g *fixture) say(message string) client.Run {
	g.t.Helper()
	return g.waitForEnd(g.submit(message), "")
}

func (g *fixture) cancel(id string) client.Run {
	g.t.Helper()
	expect.Must(g.Client.Cancel(g.t.Context(), id))
	return g.waitForEnd(id, "cancelled")
}

func (g *fixture) compact() {
	g.t.Helper()
	answer := g.Dial("").Call("sessions.compact", `{"key":"`+session+`","maxLines":1}`)
	if !answer.Get("payload.compacted").Bool() {
		g.t.Fatalf("not compacted: %s", answer)
	}
}

func (g *fixture) lastRequest() modeltest.Request {
	requests := g.model.Requests()
	return requests[len(requests)-1]
}

func (g *fixture) awaitRequests(n int) {
	g.t.Helper()
	reinstest.Until(g.t, "the model is asked", func() bool { return len(g.model.Requests()) >= n })
}

// results returns the tool results with which the latest request ended.
func (g *fixture) results() (texts []string) {
	for _, m := range g.lastRequest().Messages {
		texts = append(texts, m.Blocks[0].Text)
		if m.Role != run.RoleTool {
			texts = nil
		}
	}
	return texts
}

// callTool makes the agent call one tool, and returns the result that the model received.
func (g *fixture) callTool(c modeltest.Call) string {
	g.t.Helper()
	g.say(callsMessage(c))
	return g.results()[0]
}

// events returns a run's event stream, once it has ended.
func (g *fixture) events(id string) string {
	_, stream := g.HTTP("GET", "/api/runs/"+id+"/events", "")
	return stream
}

// waitForApproval waits until a run asks for approval.
func (g *fixture) waitForApproval(id string) client.Approval {
	g.t.Helper()
	for event, err := range g.Client.Follow(g.t.Context(), id, 0) {
		var step client.ApprovalStep
		if expect.Must(event, err).Stream == client.StreamApproval && json.Unmarshal(event.Data, &step) == nil {
			return expect.Must(g.Client.Approval(g.t.Context(), step.ID))
		}
	}
	g.t.Fatal("the run ended without asking")
	return client.Approval{}
}

func (g *fixture) decide(a client.Approval, decision string) {
	expect.Must(g.Client.Decide(g.t.Context(), a.ID, client.Decision{Decision: decision}))
}

// answering sends a message, and gives each of the run's questions the same answer. It returns the run, which
// must succeed, and the questions.
func (g *fixture) answering(d client.Decision, message string) (r client.Run, asked []client.Approval) {
	g.t.Helper()
	id := g.submit(message)
	asked = g.answerUntilEnd(d, id)
	return g.waitForEnd(id, ""), asked
}

func (g *fixture) answerUntilEnd(d client.Decision, id string) (asked []client.Approval) {
	g.t.Helper()
	reinstest.Until(g.t, "the run ends", func() bool {
		time.Sleep(15 * time.Millisecond) // many tests poll at once
		for _, a := range expect.Must(g.Client.Approvals(g.t.Context(), client.ApprovalQuery{State: "pending"})).Approvals {
			asked = append(asked, a)
			_, _ = g.Client.Decide(g.t.Context(), a.ID, d) // the run may have withdrawn it
		}
		return !expect.Must(g.Client.Run(g.t.Context(), id)).EndedAt.IsZero()
	})
	return asked
}

var (
	yes = client.Decision{Decision: "approved"}
	no  = client.Decision{Decision: "denied"}
)

// unasked makes the agent call one tool, which must bring no question, and returns its result.
func (g *fixture) unasked(c modeltest.Call) string {
	g.t.Helper()
	if _, asked := g.answering(no, callsMessage(c)); len(asked) > 0 {
		g.t.Fatalf("%s asked: %s", c.Input, asked[0].Reason)
	}
	return g.results()[0]
}

// asking makes the agent call one tool, which must bring one question. It returns that, and the tool's result.
func (g *fixture) asking(d client.Decision, c modeltest.Call) (client.Approval, string) {
	g.t.Helper()
	_, asked := g.answering(d, callsMessage(c))
	if len(asked) != 1 {
		g.t.Fatalf("%s brought %d questions, and gave %q", c.Input, len(asked), g.results())
	}
	return asked[0], g.results()[0]
}

// cli runs a command that must exit with a status, and returns all that it printed.
func (g *fixture) cli(status int, args ...string) string {
	g.t.Helper()
	stdout, stderr, exit := g.CLI(args...)
	if exit != status {
		g.t.Fatalf("reins %q exited with %d, want %d: %s%s", args, exit, status, stdout, stderr)
	}
	return stdout + stderr
}

func (g *fixture) write(name, content string) {
	path := filepath.Join(g.Workspace, name)
	expect.Must(0, errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(content), 0o600)))
}

const absent = "(absent)"

// file returns the content of a file in the workspace, or absent.
func (g *fixture) file(name string) string {
	data, err := os.ReadFile(filepath.Join(g.Workspace, name))
	if errors.Is(err, fs.ErrNotExist) {
		return absent
	}
	return string(expect.Must(data, err))
}

func eachAPI(t *testing.T, test func(t *testing.T, api string)) {
	t.Parallel()
	for _, api := range []string{"anthropic", "openai", "responses"} {
		t.Run(api, func(t *testing.T) { test(t, api) })
	}
}
