// Package cluster tests several gateways on one PostgreSQL database.
package cluster

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"reins/client"
	"reins/internal/core/run"
	"reins/internal/core/store"
	"reins/internal/core/store/storetest"
	"reins/internal/model/modeltest"
	"reins/internal/testkit/expect"
	"reins/internal/testkit/reinstest"
)

func TestMain(m *testing.M) { reinstest.Main(m) }

// testCluster starts nodes on one database. The agent "on-a" is pinned to the node "a". The fake
// model acts on the last word of a message:
//
//	hold     says "so far", and waits for release
//	command  runs a command, which needs approval
type testCluster struct {
	t       *testing.T
	db      store.Options
	model   *modeltest.Server
	release func()
	yaml    string
}

const token = "the-token-that-all-nodes-share"

func newTestCluster(t *testing.T, agents, more string) *testCluster {
	return newTestClusterOn(t, storetest.Postgres(t), agents, more)
}

// eachConnection runs a test on a database that is reached directly, and on one behind pgbouncer.
func eachConnection(t *testing.T, test func(*testing.T, store.Options)) {
	t.Parallel()
	t.Run("direct", func(t *testing.T) { test(t, storetest.Postgres(t)) })
	t.Run("pooled", func(t *testing.T) { test(t, storetest.Pooled(t, storetest.Postgres(t))) })
}

func newTestClusterOn(t *testing.T, db store.Options, agents, more string) *testCluster {
	gate := make(chan struct{})
	c := &testCluster{t: t, db: db, release: sync.OnceFunc(func() { close(gate) })}
	c.model = modeltest.New(t, func(req modeltest.Request) modeltest.Turn {
		text := req.Last().Text()
		switch word := text[strings.LastIndexAny(text, " \n")+1:]; {
		case req.Last().Role == run.RoleTool:
			return modeltest.Turn{Text: "ran it"}
		case word == "hold":
			return modeltest.Turn{Text: "so far ", Hold: gate}
		case word == "command":
			return modeltest.Turn{Calls: []modeltest.Call{{Name: "run_command", Input: `{"command":"true"}`}}}
		default:
			return modeltest.Turn{Text: "re " + word}
		}
	})
	c.yaml = fmt.Sprintf(`%sdatabase: %q
secret_key: the-key-that-all-of-the-nodes-share
webhooks: {allow_private: true}
agents:
  main: {sandbox: off}
  on-a: {node: a, sandbox: off}
%s
%s
`, reinstest.ModelConfig("anthropic", c.model.URL), c.db.URL, agents, more)
	return c
}

func (c *testCluster) startNode(name string) *reinstest.Gateway {
	g := reinstest.New(c.t, c.yaml+"node: {name: "+name+"}")
	g.Env = append(g.Env, "REINS_TOKEN="+token)
	g.Token = token
	g.Client.Token = token
	return g.Start()
}

func submit(t *testing.T, g *reinstest.Gateway, req client.RunRequest) client.Run {
	t.Helper()
	r, err := g.Client.Submit(t.Context(), req)
	expect.OK(t, err)
	return r
}

func wait(t *testing.T, g *reinstest.Gateway, id string) client.Run {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	r, err := g.Client.Wait(ctx, id)
	expect.OK(t, err)
	return r
}

// submitBlocked submits a run that blocks in the model until release, and returns once the model
// has received it.
func (c *testCluster) submitBlocked(g *reinstest.Gateway, req client.RunRequest) client.Run {
	c.t.Helper()
	asked := len(c.model.Requests())
	req.Message = "hold"
	accepted := submit(c.t, g, req)
	reinstest.Until(c.t, "the model is asked", func() bool { return len(c.model.Requests()) > asked })
	return accepted
}

func pendingApproval(t *testing.T, g *reinstest.Gateway, runID string) (id string) {
	t.Helper()
	reinstest.Until(t, "the run asks", func() bool {
		list, _ := g.Client.Approvals(t.Context(), client.ApprovalQuery{RunID: runID})
		for _, a := range list.Approvals {
			id = a.ID
		}
		return id != ""
	})
	return id
}

// nodeNames concatenates the names of the nodes that g lists, with a * after the leader's.
func nodeNames(t *testing.T, g *reinstest.Gateway) (names string) {
	list, _ := g.Client.Nodes(t.Context())
	for _, n := range list.Nodes {
		names += n.Name
		if n.Leads {
			names += "*"
		}
	}
	return names
}
