package job

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"reins/internal/testkit/expect"
	"reins/internal/testkit/reinstest"
)

// supervise marks the test as parallel, and starts a fixture whose agent is this test binary, run
// as a child.
func supervise(t *testing.T, mode, settings string) *fixture {
	t.Helper()
	t.Parallel()
	needSandbox(t)
	self, err := os.Executable()
	expect.OK(t, err)
	g := newFixture(t, setup{agent: fmt.Sprintf("command: [%q, %s, %s], %s", self, childFlag, mode, settings), yaml: "limits: {drain: 100ms}"})
	g.Env = append(g.Env, "LC_TIME=C", "TZ=UTC", "GATEWAY_ONLY=1")
	g.Start()
	return g
}

// takeSeenFile waits for the seen.json that the child writes for a job, removes it, and returns its
// content.
func (g *fixture) takeSeenFile() gjson.Result {
	g.t.Helper()
	var data []byte
	file := filepath.Join(g.Workspace, "seen.json")
	reinstest.Until(g.t, "the agent has a job", func() bool {
		data, _ = os.ReadFile(file)
		return data != nil
	})
	expect.OK(g.t, os.Remove(file))
	return gjson.ParseBytes(data)
}

func (g *fixture) treeAlive() bool {
	lock, err := os.Open(filepath.Join(g.Workspace, "tree.lock"))
	expect.OK(g.t, err)
	defer func() { _ = lock.Close() }()
	return syscall.Flock(int(lock.Fd()), syscall.LOCK_EX|syscall.LOCK_NB) != nil
}

func (g *fixture) waitForLog(text string) {
	g.t.Helper()
	reinstest.Until(g.t, "the log has "+text, func() bool { return strings.Contains(g.Log(), text) })
}

func TestChildIsConfinedAndKept(t *testing.T) {
	g := supervise(t, "serve", "env: {OWN: mine}")
	inside := filepath.Join(g.Workspace, "note.txt")
	expect.OK(t, os.WriteFile(inside, nil, 0o600))
	stored, _ := filepath.Glob(filepath.Join(g.DataDir, "*.db"))
	expect.Equal(t, "databases", len(stored), 1)
	want(t, g.waitForEnd(g.submit("read "+inside+" "+g.ConfigFile+" "+stored[0])), "state", "succeeded")
	first := g.takeSeenFile()
	want(t, first, "read", "[true,false,false]", "bridge", 200, "env.OWN", "mine", "env.LC_TIME", "C", "env.TZ", "UTC",
		"env.AGENT2_LLM_BASE_URL", g.bridge+"/v1", "env.AGENT2_LA_CALLBACK_URL", g.bridge, "env.AGENT2_LA_WORKSPACE_URL", g.bridge,
		"env.AGENT2_LOCAL_TENANT_ID", first.Get("job.tenantId").Str)
	allowed := regexp.MustCompile(`^(PATH|HOME|TMPDIR|TZ|LC_TIME|OWN|(?i:(HTTPS?|NO|NODE_USE_ENV)_PROXY)|GIT_HTTP_PROXY_AUTHMETHOD|AGENT2_.*|GIT_(AUTHOR|COMMITTER)_(NAME|EMAIL))$`)
	for name := range first.Get("env").Map() {
		expect.Equal(t, name+" is allowed", allowed.MatchString(name), true)
	}
	expect.Lacks(t, first.Raw, reinstest.ProviderKey)
	expect.Lacks(t, first.Raw, g.Token)

	want(t, g.waitForEnd(g.submit("again")), "state", "succeeded")
	second := g.takeSeenFile()
	want(t, second, "instance", first.Get("instance").Str, "bridge", 200)
	expect.Lacks(t, second.Raw, first.Get("job.llm.key").Str)
}

func TestExitAtStartAndBackoff(t *testing.T) {
	g := supervise(t, "exit", "")
	began := time.Now()
	for range 3 {
		r := g.waitForEnd(g.submit("go"))
		want(t, r, "state", "failed", "error.code", "agent_unavailable", "error.message", "~status 3")
		expect.Lacks(t, r.Raw, "last words")
	}
	if took := time.Since(began); took < 1125*time.Millisecond { // backoffs of 0.5 s and 1 s, each shortened by up to 25%
		t.Errorf("three starts within %s", took)
	}
	g.waitForLog("last words")
}

func TestNoHealthInTime(t *testing.T) {
	g := supervise(t, "mute", "start_timeout: 300ms")
	want(t, g.waitForEnd(g.submit("go")), "state", "failed", "error.code", "agent_unavailable", "error.message", "~start_timeout")
	left, _ := filepath.Glob(filepath.Join(g.DataDir, "*", "*.pid"))
	expect.Equal(t, "processes left", len(left), 0)
}

func TestDeathInAJob(t *testing.T) {
	g := supervise(t, "tree", "")
	id := g.submit("crash")
	r := g.waitForEnd(id)
	want(t, r, "state", "failed", "error.code", "agent_crashed", "error.message", "~status 4")
	expect.Lacks(t, r.Raw+g.events(id, "").Raw, "last words")
	g.waitForLog("last words")
	expect.Equal(t, "the tree lives", g.treeAlive(), false)

	first := g.takeSeenFile()
	want(t, g.waitForEnd(g.submit("go")), "state", "succeeded")
	expect.Lacks(t, g.takeSeenFile().Raw, first.Get("instance").Str)
}

func TestWholeTreeEnds(t *testing.T) {
	t.Parallel()
	for _, how := range []string{"cancel", "SIGTERM", "SIGKILL"} {
		t.Run(how, func(t *testing.T) {
			g := supervise(t, "tree", "cancel_grace: 200ms")
			id := g.submit("hold")
			seen := g.takeSeenFile()
			queued := g.submit("go")
			wantModelsStatus := func(status int) {
				g.call("GET /v1/models", "", "X-Api-Key", seen.Get("job.llm.key").Str).want(t, status)
			}
			wantModelsStatus(200)
			expect.Equal(t, "the tree lives", g.treeAlive(), true)
			if how == "cancel" {
				g.cancel(queued)
				g.cancel(id)
				want(t, g.waitForEnd(id), "state", "cancelled")
				expect.Equal(t, "the tree lives", g.treeAlive(), false)
				wantModelsStatus(401)
				return
			}
			map[string]func(){"SIGTERM": g.Stop, "SIGKILL": g.Kill}[how]()
			reinstest.Until(t, "the tree has ended", func() bool { return !g.treeAlive() })
			g.http.CloseIdleConnections()
			g.Start()
			want(t, g.waitForEnd(id), "state", "failed", "error.code", "interrupted")
			want(t, g.waitForEnd(queued), "state", "succeeded")
			wantModelsStatus(401)
		})
	}
}

func TestEachTokenOpensOneRouteDuringTheRun(t *testing.T) {
	g := supervise(t, "serve", "cancel_grace: 1ms")
	id := g.submit("hold")
	seen := g.takeSeenFile()
	routes := []string{"GET /v1/models", "POST /agent2/cp-request", "GET /workspace/list-files"}
	tokens := []string{
		seen.Get("job.llm.key").Str, seen.Get("env.AGENT2_LA_CALLBACK_TOKEN").Str, seen.Get("env.AGENT2_LA_WORKSPACE_TOKEN").Str,
		seen.Get("env.AGENT2_LOCAL_API_TOKEN").Str, g.Token, reinstest.ProviderKey, "",
	}
	try := func(active bool) {
		for i, route := range routes {
			for k, token := range tokens {
				a := g.call(route, "", "Authorization", "Bearer "+token, "X-Api-Key", token, "X-Agent-Token", token)
				expect.Equal(t, fmt.Sprint("token ", k, " opens ", route), a.status != 401, active && i == k)
			}
		}
	}
	try(true)
	g.cancel(id)
	g.waitForEnd(id)
	try(false)
}
