// Package runner tests remote runners on the built binary.
package runner

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"reins/client"
	"reins/internal/host/sandbox"
	"reins/internal/model/modeltest"
	"reins/internal/testkit/expect"
	"reins/internal/testkit/reinstest"
)

func TestMain(m *testing.M) {
	sandbox.Main()
	if len(os.Args) == 2 && fakeAgents[os.Args[1]] != nil {
		fakeAgents[os.Args[1]]()
		return
	}
	reinstest.Main(m)
}

// gateway is the gateway under test.
type gateway struct {
	*reinstest.Gateway
	t *testing.T
}

func newGateway(t *testing.T, yaml string) *gateway {
	t.Helper()
	return &gateway{reinstest.New(t, yaml).Start(), t}
}

// machine is a runner's host. It embeds a Gateway only for its folders, config and CLI, and never
// starts that.
type machine struct {
	*reinstest.Gateway
	t          *testing.T
	url, token string
	log        reinstest.Output
	process    *exec.Cmd
	exited     chan struct{}
}

func newMachine(t *testing.T, url, token, yaml string) *machine {
	t.Helper()
	m := &machine{Gateway: reinstest.New(t, yaml), t: t, url: url, token: token}
	t.Cleanup(func() {
		m.kill()
		expect.Lacks(t, m.log.String(), "DATA RACE", "panic:")
		if t.Failed() {
			t.Logf("the runner's log:\n%s", m.log.String())
		}
	})
	return m
}

func (g *gateway) invite(name string) string {
	g.t.Helper()
	invitation, err := g.Client.AddRunner(g.t.Context(), client.RunnerRequest{Name: name})
	expect.OK(g.t, err)
	return invitation.Token
}

// add invites a runner, and starts nothing.
func (g *gateway) add(name, yaml string) *machine {
	g.t.Helper()
	return newMachine(g.t, g.URL, g.invite(name), yaml)
}

func (m *machine) start() *machine {
	m.t.Helper()
	cmd := m.Command("runners", "connect", "--url", m.url, "--token", m.token)
	exited := make(chan struct{})
	cmd.Stdout, cmd.Stderr = &m.log, &m.log
	expect.OK(m.t, cmd.Start())
	m.process = cmd
	m.exited = exited
	go func() {
		_ = cmd.Wait()
		close(exited)
	}()
	return m
}

func (m *machine) kill() {
	if m.process != nil {
		_ = m.process.Process.Kill()
		<-m.exited
	}
}

func (m *machine) stop() {
	m.t.Helper()
	expect.OK(m.t, m.process.Process.Signal(syscall.SIGTERM))
	expect.Equal(m.t, "the runner's exit status", m.exit(), 0)
}

func (m *machine) exit() int {
	m.t.Helper()
	next(m.t, m.exited)
	return m.process.ProcessState.ExitCode()
}

func (m *machine) waitForLog(text string) {
	m.t.Helper()
	reinstest.Until(m.t, "the runner logs "+text, func() bool { return strings.Contains(m.log.String(), text) })
}

// waitForRecord waits until the runner's own record of a run has some text.
func (m *machine) waitForRecord(id, text string) {
	m.t.Helper()
	reinstest.Until(m.t, "the runner's record has "+text, func() bool {
		out, _, _ := m.CLI("runners", "run", id)
		return strings.Contains(out, text)
	})
}

func (m *machine) read(name string) string {
	data, _ := os.ReadFile(filepath.Join(m.Workspace, name))
	return string(data)
}

// workspaceKeys returns the config keys that an agent needs in order to start programs on this
// machine.
func workspaceKeys() string {
	if (sandbox.Profile{Workspace: os.TempDir()}).Check() != nil {
		return "workspace: ./work, sandbox: off"
	}
	return "workspace: ./work"
}

func fakeAgentKeys(runtime string) string {
	self, _ := os.Executable()
	return fmt.Sprintf("runtime: %s, command: [%q, --%[1]s], %[3]s", runtime, self, workspaceKeys())
}

// newPair starts a gateway whose agent main is on the runner "box", and returns that runner
// unstarted. gatewayKeys and runnerKeys are further settings of the agent on each side.
func newPair(t *testing.T, script modeltest.Script, gatewayKeys, runnerKeys, share string) (*gateway, *machine, *modeltest.Server) {
	t.Helper()
	t.Parallel()
	model := modeltest.New(t, script)
	g := newGateway(t, fmt.Sprintf("agents:\n  main: {runner: box, %s}", gatewayKeys))
	return g, g.add("box", fmt.Sprintf("share: %s\n%sagents:\n  main: {model: test, %s}", share, reinstest.ModelConfig("anthropic", model.URL), runnerKeys)), model
}

func (g *gateway) waitForRunner(name, state string) (found client.Runner) {
	g.t.Helper()
	reinstest.Until(g.t, name+" is "+state, func() bool {
		list, _ := g.Client.Runners(g.t.Context())
		for _, r := range list.Runners {
			if r.Name == name {
				found = r
			}
		}
		return found.State == state
	})
	return found
}

func (g *gateway) submit(agent, message string) string {
	g.t.Helper()
	r, err := g.Client.Submit(g.t.Context(), client.RunRequest{Agent: agent, Message: message, SessionKey: fmt.Sprint("s", time.Now().UnixNano())})
	expect.OK(g.t, err)
	return r.ID
}

func (g *gateway) get(id string) client.Run {
	g.t.Helper()
	r, err := g.Client.Run(g.t.Context(), id)
	expect.OK(g.t, err)
	return r
}

func (g *gateway) waitForEnd(id string) (r client.Run) {
	g.t.Helper()
	reinstest.Until(g.t, "run "+id+" ends", func() bool {
		r = g.get(id)
		return r.State.Ended()
	})
	return r
}

func (g *gateway) run(message string) client.Run {
	g.t.Helper()
	return g.waitForEnd(g.submit("main", message))
}

func (g *gateway) events(id string) string {
	_, body := g.HTTP("GET", "/api/runs/"+id+"/events", "")
	return body
}

// waitForApproval returns a run's pending approval, once there is one.
func (g *gateway) waitForApproval(id string) (a client.Approval) {
	g.t.Helper()
	reinstest.Until(g.t, "an approval waits", func() bool {
		if r := g.get(id); r.State.Ended() {
			g.t.Fatalf("the run ended unasked: %s", outcome(r))
		}
		list, _ := g.Client.Approvals(g.t.Context(), client.ApprovalQuery{State: "pending"})
		if len(list.Approvals) > 0 {
			a = list.Approvals[0]
		}
		return a.RunID == id
	})
	return a
}

func (g *gateway) decide(a client.Approval, decision string) {
	g.t.Helper()
	_, err := g.Client.Decide(g.t.Context(), a.ID, client.Decision{Decision: decision})
	expect.OK(g.t, err)
}

func (g *gateway) spent() (usd float64) {
	g.t.Helper()
	list, err := g.Client.Usage(g.t.Context(), client.UsageQuery{})
	expect.OK(g.t, err)
	for _, s := range list.Usage {
		usd += s.CostUSD
	}
	return usd
}

// toolCallingModel calls the tool that the message names, with the input that follows, and then repeats its result.
func toolCallingModel(r modeltest.Request) modeltest.Turn {
	last := r.Last()
	if name, input, ok := strings.Cut(last.Text(), " {"); ok && last.Role == "user" {
		return modeltest.Turn{Text: "Working.", Calls: []modeltest.Call{{Name: name, Input: "{" + input}}}
	}
	return modeltest.Turn{Text: "got " + last.Blocks[0].Text + "\nFINAL_ANSWER: 7"}
}

// outcome is a run's state, with its error or else its output.
func outcome(r client.Run) string {
	if r.Error != nil {
		return fmt.Sprintf("%s %s: %s", r.State, r.Error.Code, r.Error.Message)
	}
	return string(r.State) + ": " + r.Output
}

// onDisk returns all that is in the files under a folder.
func onDisk(t *testing.T, dir string) string {
	t.Helper()
	var all strings.Builder
	expect.OK(t, filepath.WalkDir(dir, func(path string, d os.DirEntry, err error) error {
		if err == nil && d.Type().IsRegular() {
			data, _ := os.ReadFile(path)
			all.WriteString(path + "\n" + string(data))
		}
		return err
	}))
	return all.String()
}

func next[T any](t *testing.T, from <-chan T) (v T) {
	t.Helper()
	select {
	case v = <-from:
	case <-time.After(time.Minute):
		t.Fatalf("gave up waiting for a %T", v)
	}
	return v
}
