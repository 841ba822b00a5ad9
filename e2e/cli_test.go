package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"reins/internal/testkit/expect"
	"reins/internal/testkit/reinstest"
)

// runOK runs a command that must succeed, and returns its standard output.
func (g *fixture) runOK(args ...string) string {
	g.t.Helper()
	stdout, stderr, exit := g.CLI(args...)
	if exit != 0 {
		g.t.Errorf("reins %q: exit %d: %s", args, exit, stderr)
	}
	return stdout
}

// runJSON is runOK with --json.
func (g *fixture) runJSON(args ...string) gjson.Result {
	g.t.Helper()
	out := g.runOK(append(args, "--json")...)
	expect.Equal(g.t, "the output is JSON", gjson.Valid(out), true)
	return gjson.Get(out, "@ugly")
}

// runFails runs a command that must exit with a status, and returns its standard error.
func (g *fixture) runFails(status int, args ...string) string {
	g.t.Helper()
	_, stderr, exit := g.CLI(args...)
	if exit != status {
		g.t.Errorf("reins %q: exit %d, want %d: %s", args, exit, status, stderr)
	}
	return stderr
}

func TestExitStatuses(t *testing.T) {
	g := start(t, "")
	expect.Contains(t, g.runOK(), "serve", "import")
	expect.Contains(t, g.runOK("help", "run"), "--attach")
	expect.Contains(t, g.runOK("--version"), "reins ")
	want(t, g.runJSON("version"), "go", "~go1.")
	for args, message := range map[string]string{
		"nonsense": "--help", "run": "--help", "run --bogus hi": "--bogus", "run --agent nobody hi": "nobody", "run --attach none.txt hi": "none.txt",
		"run --attach work hi": "directory", "run --channel sms hi": "sms", "run -": "empty", "runs --state done": "succeeded", "runs --limit 9999": "500",
		"agents create a nmae=x": "nmae", "agents update echo name": "key=value", "tokens create t --scopes all": "admin", "runs --url nowhere": "http://",
	} {
		expect.Contains(t, g.runFails(2, strings.Fields(args)...), message)
	}
	for args, message := range map[string]string{
		"run fail": "boom", "runs show none": "no run", "runs follow none": "no run", "runs cancel none": "no run", "sessions show none": "no session",
		"agents delete main": g.ConfigFile, "tokens revoke none": "no token", "import none.json": "none.json", "runs --config none.yaml": "none.yaml",
	} {
		expect.Contains(t, g.runFails(1, strings.Fields(args)...), message)
	}
}

func TestOutputThatCannotBeWrittenIsAFailure(t *testing.T) {
	g := start(t, "")
	readOnly, err := os.Open(g.ConfigFile)
	expect.OK(t, err)
	defer func() { _ = readOnly.Close() }()
	for _, args := range [][]string{{"tokens", "create", "t"}, {"agents"}, {"run", "hi"}} {
		cmd := g.Command(args...)
		cmd.Stdout = readOnly
		_ = cmd.Run()
		expect.Equal(t, args[0], cmd.ProcessState.ExitCode(), 1)
	}
}

func TestManagingCommands(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"with a gateway", "with none"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			g := newFixture(t, "# a comment")
			config, err := os.ReadFile(g.ConfigFile)
			expect.OK(t, err)
			if name == "with a gateway" {
				g.Start()
			}
			id := g.runJSON("run", "--session", "s", "tool").Get("id").Str
			expect.Contains(t, g.runOK("runs"), "STATE", id, "succeeded")
			want(t, g.runJSON("runs", "list", "--agent", "echo"), "runs", "[]")
			expect.Contains(t, g.runOK("runs", "show", id), "agent:main:s", "read it", "24 tokens in")
			expect.Equal(t, "follow", g.runOK("runs", "follow", id), "read it\n")
			queued := strings.TrimSpace(g.runOK("run", "--detach", "hold"))
			expect.Equal(t, "cancel", g.runOK("runs", "cancel", queued), queued+" cancelled\n")

			expect.Contains(t, g.runOK("agents", "create", "a", "name=2024", "budget.turns=7", "workspace=work"), `name: "2024"`, "turns: 7", g.Workspace)
			want(t, g.runJSON("agents", "update", "a", "name=", "instructions=true", "verbose=true"),
				"name", "", "instructions", "true", "verbose", true, "budget.turns", 7)
			expect.Contains(t, g.runOK("agents"), "the database", g.ConfigFile)
			expect.Contains(t, g.runOK("agents", "show", "a"), "id: a")
			g.runOK("agents", "delete", "a")

			want(t, g.runJSON("sessions", "update", "s", "label=42"), "label", "42")
			expect.Contains(t, g.runOK("sessions", "--search", "42"), "agent:main:s")
			expect.Contains(t, g.runOK("sessions", "show", "s"), "[read_file", "read it")
			g.runOK("sessions", "compact", "s")
			g.runOK("sessions", "reset", "s")
			want(t, g.runJSON("sessions", "show", "s"), "messages", "[]", "label", "42")
			g.runOK("sessions", "delete", "s")

			expect.Contains(t, g.runOK("tokens", "create", "ci", "--scopes", "read,approve"), "reins_")
			expect.Contains(t, g.runOK("tokens"), "approve,read")
			g.runOK("tokens", "revoke", "ci")
			want(t, g.runJSON("tokens"), "tokens", "[]")

			after, err := os.ReadFile(g.ConfigFile)
			expect.OK(t, err)
			expect.Equal(t, "the config file", string(after), string(config))
		})
	}
}

func TestGatewayElsewhere(t *testing.T) {
	g := start(t, "")
	remote := &fixture{Gateway: reinstest.New(t, ""), t: t}
	remote.Env = append(remote.Env, "REINS_URL="+strings.Replace(g.URL, "http", "ws", 1))
	expect.Contains(t, remote.runFails(1, "runs"), "token")
	remote.Env = append(remote.Env, "REINS_TOKEN="+g.token("run"))
	expect.Equal(t, "output", remote.runOK("run", "hi"), "re: hi\n")
	expect.Contains(t, remote.runFails(1, "tokens"), "scope admin")
	g.Stop()
	expect.Contains(t, remote.runFails(1, "runs"), "not answering", g.URL)
}

func TestServeNeedsNoConfig(t *testing.T) {
	t.Parallel()
	g := &fixture{Gateway: reinstest.New(t, ""), t: t}
	expect.OK(t, os.Remove(g.ConfigFile))
	g.StartCommand(g.Command("serve", "--listen", strings.TrimPrefix(g.URL, "http://")))
	file := filepath.Join(g.Dir, "home", ".reins", "token")
	expect.Contains(t, g.Log(), file)
	info, err := os.Stat(file)
	expect.OK(t, err)
	expect.Equal(t, "the token's mode", info.Mode(), 0o600)
	expect.Equal(t, "output", g.runOK("run", "hi"), "Echo: hi\n")
	g.Stop()
}

func TestAnAttachmentThatTheAgentCannotTakeIsRefusedAtOnce(t *testing.T) {
	g := start(t, "  coder: {runtime: job, command: [none]}\n  worker: {runtime: local}\n")
	expect.Contains(t, g.runFails(2, "run", "--agent", "coder", "--attach", g.ConfigFile, "hi"), "no attachments")
	expect.Contains(t, g.runFails(2, "run", "--agent", "worker", "--attach", g.ConfigFile, "hi"), "images")
	want(t, g.runJSON("runs"), "runs.#", 0)
}

func TestAConfigInTheWorkingDirectoryStartsNothing(t *testing.T) {
	t.Parallel()
	g := newFixture(t, "")
	g.Env = append(g.Env, "REINS_CONFIG=")
	expect.Contains(t, g.runFails(2, "run", "hi"), g.ConfigFile, "--config")
	expect.Equal(t, "model calls", len(g.model.Requests()), 0)
	g.Start()
	expect.Equal(t, "output", g.runOK("run", "hi"), "re: hi\n")
}

func TestBadConfigStopsTheStart(t *testing.T) {
	t.Parallel()
	g := &fixture{Gateway: reinstest.New(t, "agents:\n  a:\n    runtime: ecko"), t: t}
	expect.Contains(t, g.runFails(1, "serve"), g.ConfigFile+":6: agents.a.runtime", "echo")
	g = &fixture{Gateway: reinstest.New(t, "agents:\n  a:\n    policy: {rules: [{action: READFILE, effect: deny}]}"), t: t}
	expect.Contains(t, g.runFails(1, "serve"), g.ConfigFile+":6: agents.a.policy.rules.0.action", "READ_FILE")
}

func TestImportIsRepeatable(t *testing.T) {
	t.Parallel()
	g := newFixture(t, "")
	writeFile(t, filepath.Join(g.Dir, "s.json"), `{"main":{"sessionId":"m","updatedAt":1700000000000,"label":"Old"},"broken":{}}`)
	want(t, g.runJSON("import", "--dry-run", "s.json"), "found", 1, "imported", 0, "notes.0", "~broken")
	_, err := os.Stat(g.DataDir)
	expect.Equal(t, "a dry run makes no data folder", os.IsNotExist(err), true)
	expect.Contains(t, g.runOK("import", "s.json"), "imported: 1", "no sessionId")
	g.runOK("sessions", "update", "main", "label=New")
	want(t, g.runJSON("import", "s.json"), "found", 1, "imported", 0)
	want(t, g.runJSON("sessions", "show", "main"), "id", "m", "label", "New")
}
