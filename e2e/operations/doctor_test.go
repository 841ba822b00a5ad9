package operations

import (
	"encoding/json"
	"fmt"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"reins/internal/app/doctor"
	"reins/internal/ingress/channel/channeltest"
	"reins/internal/ingress/channel/discord/discordtest"
	"reins/internal/ingress/channel/signal/signaltest"
	"reins/internal/ingress/channel/slack/slacktest"
	"reins/internal/ingress/channel/teams/teamstest"
	"reins/internal/ingress/channel/telegram/telegramtest"
	"reins/internal/model/modeltest"
	"reins/internal/testkit/expect"
	"reins/internal/testkit/reinstest"
)

// runDoctor returns each check's findings, as "status: message" lines.
func runDoctor(t *testing.T, g *reinstest.Gateway, status int, flags ...string) map[string]string {
	t.Helper()
	stdout, stderr, exit := g.CLI(append([]string{"doctor", "--json"}, flags...)...)
	var report struct {
		OK       bool
		Findings []doctor.Finding
	}
	if err := json.Unmarshal([]byte(stdout), &report); err != nil || exit != status || report.OK != (status == 0) {
		t.Fatalf("status %d, not %d; %v:\n%s%s", exit, status, err, stdout, stderr)
	}
	expect.Lacks(t, stdout+stderr, reinstest.ProviderKey, g.Token, telegramtest.Token, "hunter2-hunter2")
	found := map[string]string{}
	for _, f := range report.Findings {
		found[f.Check] += fmt.Sprintf("%s: %s\n", f.Status, f.Message)
	}
	return found
}

// contents returns the paths and contents of all files under a folder, as one string for
// comparison.
func contents(t *testing.T, dir string) string {
	var all strings.Builder
	expect.OK(t, filepath.WalkDir(dir, func(path string, e fs.DirEntry, err error) error {
		all.WriteString(path)
		if err == nil && !e.IsDir() {
			all.WriteString(read(t, path))
		}
		return err
	}))
	return all.String()
}

func TestDoctorChangesNothing(t *testing.T) {
	t.Parallel()
	model := modeltest.New(t, modeltest.Say("ok"))
	tools := mcp.NewServer(&mcp.Implementation{Name: "tools"}, nil)
	tools.AddTool(&mcp.Tool{Name: "one", InputSchema: json.RawMessage(`{"type":"object"}`)}, nil)
	server := httptest.NewServer(mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return tools }, nil))
	t.Cleanup(server.Close)
	yaml := reinstest.ModelConfig("openai", model.URL) + fmt.Sprintf("agents: {main: {mcp: {tools: {url: %q}}}}\nchannels: # a comment\n", server.URL)
	telegram := telegramtest.New(t)
	fakes := map[string]channeltest.Service{
		"telegram": telegram, "slack": slacktest.New(t), "discord": discordtest.New(t, discordtest.Options{}),
		"msteams": teamstest.New(t), "signal": signaltest.New(t),
	}
	for name, fake := range fakes {
		yaml += fmt.Sprintf("  %s: {%s, owner: %q}\n", name, fake.Settings(), fake.Fixture().Owner)
	}
	g := reinstest.New(t, strings.Replace(yaml, telegramtest.Token, "${BOT_TOKEN}", 1))
	g.Env = append(g.Env, "BOT_TOKEN="+telegramtest.Token)
	telegram.Deliver(channeltest.Incoming{ID: 1, From: telegram.Fixture().Owner, Text: "waiting"})

	before := contents(t, g.Dir)
	found := runDoctor(t, g, 0)
	expect.Equal(t, "the files are the same", contents(t, g.Dir) == before, true)
	for name := range fakes {
		expect.Contains(t, found["channel "+name], "ok: ")
	}
	expect.Contains(t, found["gateway"]+found["model test"]+found["mcp main/tools"], "ok: not running", "ok: fake/test-model answers", "ok: tools: 1")
	expect.Contains(t, model.Requests()[0].Body, `tokens":16`)
	waiting, _ := telegram.Unacknowledged()
	expect.Equal(t, "messages that still wait", waiting, 1)
	expect.Contains(t, runDoctor(t, g, 0, "--offline")["model test"], "skipped")
	expect.Equal(t, "model calls", len(model.Requests()), 1)

	g.Start()
	reinstest.Until(t, "every channel is connected", func() bool {
		list, _ := g.Client.Channels(t.Context())
		return strings.Count(fmt.Sprint(list), " connected ") == len(fakes)
	})
	found = runDoctor(t, g, 0)
	expect.Contains(t, found["gateway"]+found["channel telegram"]+found["database"], "ok: running at "+g.URL, "ok: connected as @", "reins.db")
	g.Stop()
	expect.Lacks(t, g.Log(), "not connected")

	for _, fake := range fakes {
		fake.Base().SetRevoked(true)
	}
	before = contents(t, g.Dir)
	found = runDoctor(t, g, 1)
	expect.Equal(t, "the files are the same after a run", contents(t, g.Dir) == before, true)
	for name, fake := range fakes {
		if secret := fake.Fixture().Secret; secret != "" {
			expect.Contains(t, found["channel "+name], "fault: ")
			expect.Lacks(t, found["channel "+name], secret)
		}
	}
}

func TestDoctorFindsEveryFaultAtOnce(t *testing.T) {
	t.Parallel()
	model := modeltest.New(t, func(modeltest.Request) modeltest.Turn {
		return modeltest.Turn{Status: 401, Body: `{"error":{"message":"bad key ` + reinstest.ProviderKey + `"}}`}
	})
	g := reinstest.New(t, reinstest.ModelConfig("anthropic", model.URL)+fmt.Sprintf(`agents:
  main: {workspace: ./work, mcp: {gone: {command: [no-such-server], sandbox: off}, wrong: {url: %q}}}
  typo: {model: tset}
  lost: {workspace: ./wrok}
  tool: {runtime: command, command: [no-such-program], sandbox: off}
  hook: {runtime: local}
checks: {unit: [./check.sh]}
channels:
  telegram: {token: %q, agent: nobody}
  whatsapp: {command: [no-such-bridge]}
search: {provider: searxng, base_url: %[1]q}`, model.URL, telegramtest.Token))
	skill := filepath.Join(g.Workspace, "skills", "bad")
	expect.OK(t, os.MkdirAll(skill, 0o700), os.WriteFile(filepath.Join(skill, "SKILL.md"), []byte("---\nname: bad\n---\n"), 0o600),
		os.Mkdir(g.DataDir, 0o700), os.WriteFile(filepath.Join(g.DataDir, "token"), nil, 0o600), os.Chmod(filepath.Join(g.DataDir, "token"), 0o644))
	edit(t, g.ConfigFile, func(s string) string {
		return strings.Replace(s, strings.TrimPrefix(g.URL, "http://"), strings.TrimPrefix(model.URL, "http://"), 1)
	})
	found := runDoctor(t, g, 1)
	for check, want := range map[string][]string{
		"data":             {"warning", "chmod 600"},
		"gateway":          {"fault", "has that port"},
		"model test":       {"fault", "check the provider's api_key"},
		"agent typo":       {"fault", "reins.yaml:10:", "use one of test"},
		"agent lost":       {"warning", "wrok does not exist"},
		"agent tool":       {"fault", "install it"},
		"agent hook":       {"fault", "reins agents secret hook"},
		"skills main":      {"warning", "no description"},
		"mcp main/gone":    {"fault", "no-such-server"},
		"mcp main/wrong":   {"fault", "404"},
		"search":           {"fault", "answered 404"},
		"check unit":       {"fault", "check.sh"},
		"channel telegram": {"fault", "reins.yaml:16:", `no agent "nobody"`},
		"channel whatsapp": {"fault", "no-such-bridge is not installed", "no owner"},
	} {
		expect.Contains(t, check+" "+found[check], want...)
	}

	expect.OK(t, os.WriteFile(filepath.Join(g.DataDir, "reins.db"), []byte(strings.Repeat("no database ", 100)), 0o600))
	expect.Contains(t, runDoctor(t, g, 1, "--offline")["database"], "fault", "reins restore")
	edit(t, g.ConfigFile, func(s string) string { return s + "database: postgres://u:hunter2-hunter2@/d?host=" + g.Dir })
	expect.Contains(t, runDoctor(t, g, 1, "--offline")["database"], "fault", "check the server")

	// A config that the user did not name must not be given the environment's keys.
	calls := len(model.Requests())
	g.Env = append(g.Env, "REINS_CONFIG=")
	expect.Contains(t, runDoctor(t, g, 1)["config"], "If you trust it")
	expect.Equal(t, "model calls", len(model.Requests()), calls)
}
