package interop

import (
	"crypto/rand"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"reins/client"
	"reins/internal/core/run"
	"reins/internal/ingress/channel/telegram/telegramtest"
	"reins/internal/model/modeltest"
	"reins/internal/testkit/reinstest"
	"reins/interop/peer"
)

// The messages that the model knows.
const (
	greet    = "say hello"
	readNote = "read my note" // takes a tool call
	stall    = "take your time"
)

// gateway is Reins with the built-in agent and a fake Telegram. Its replies are random, so a client
// can print one only if the reply came through this gateway.
type gateway struct {
	*reinstest.Gateway
	socket  string
	chat    *telegramtest.Fake
	replies map[string]string // by message
}

func startGateway(t *testing.T) *gateway {
	replies := map[string]string{greet: rand.Text(), readNote: rand.Text(), stall: rand.Text()}
	model := modeltest.New(t, func(r modeltest.Request) modeltest.Turn {
		switch last := r.Last(); {
		case last.Role == run.RoleTool:
			return modeltest.Turn{Text: last.Blocks[0].Text}
		case strings.Contains(last.Text(), readNote):
			return modeltest.Turn{Text: "Let me look.", Calls: []modeltest.Call{{Name: "read_file", Input: `{"path":"note.txt"}`}}}
		case strings.Contains(last.Text(), stall):
			return modeltest.Turn{Text: replies[stall], Hold: make(chan struct{})}
		}
		return modeltest.Turn{Pieces: []string{replies[greet][:10], replies[greet][10:]}}
	})
	chat := telegramtest.New(t)
	config := "agents:\n  main: {runtime: builtin, workspace: ./work}\nchannels:\n  telegram: {" + chat.Settings() + "}"
	g := reinstest.New(t, reinstest.ModelConfig("openai", model.URL)+config)
	if err := os.WriteFile(filepath.Join(g.Workspace, "note.txt"), []byte(replies[readNote]), 0o600); err != nil {
		t.Fatal(err)
	}
	return &gateway{g.Start(), "ws" + strings.TrimPrefix(g.URL, "http"), chat, replies}
}

// eachCLI runs a test for each peer, set up as the client of a new gateway.
func eachCLI(t *testing.T, test func(*testing.T, *peer.Peer, *gateway)) {
	for _, product := range []peer.Product{peer.Clawdbot, peer.OpenClaw} {
		t.Run(string(product), func(t *testing.T) {
			p := installed(t, product)
			g := startGateway(t)
			if err := p.ConfigureClient(g.socket, g.Token); err != nil {
				t.Fatal(err)
			}
			test(t, p, g)
		})
	}
}

// requireTurn requires that a client printed the reply to a message, and that
// Reins did the work: Clawdbot runs a turn by itself after any gateway error.
func (g *gateway) requireTurn(t *testing.T, message, printed string) {
	t.Helper()
	if !strings.Contains(printed, g.replies[message]) {
		t.Errorf("the client did not print %s, the reply to %q:\n%s", g.replies[message], message, printed)
	}
	if r := g.lastRun(t, message); r.State != client.Succeeded || !strings.Contains(r.Output, g.replies[message]) {
		t.Errorf("the run did not succeed with the model's reply: %+v", r)
	}
}

// lastRun requires that the newest run has the given message, and waits for it to end.
func (g *gateway) lastRun(t *testing.T, message string) client.Run {
	t.Helper()
	list, err := g.Client.Runs(t.Context(), client.RunQuery{})
	if err != nil || len(list.Runs) == 0 || list.Runs[0].Message != message {
		t.Fatalf("the newest run is not of %q: %+v, %v", message, list.Runs, err)
	}
	r, err := g.Client.Wait(bounded(t), list.Runs[0].ID)
	if err != nil {
		t.Fatal(err)
	}
	return r
}

func TestChannelCalls(t *testing.T) {
	eachCLI(t, func(t *testing.T, p *peer.Peer, g *gateway) {
		call := func(method, params string) gjson.Result {
			cmd := p.Command(bounded(t), "gateway", "call", method, "--url", g.socket, "--token", g.Token, "--json", "--params", params)
			return gjson.Parse(output(t, cmd))
		}
		to := g.chat.Fixture().Owner
		word := rand.Text()
		result := call("send", fmt.Sprintf(`{"channel": "telegram", "to": %q, "message": %q, "idempotencyKey": "send-1"}`, to, word))
		if sent := g.chat.Sent(to); len(sent) != 1 || sent[0].Text != word || result.Get("messageId").Str == "" {
			t.Errorf("send gave %s, and Telegram has %+v", result, sent)
		}
		if status := call("channels.status", "{}"); !status.Get("channelAccounts.telegram.0.connected").Bool() {
			t.Errorf("channels.status does not show Telegram as connected: %s", status)
		}
		if printed := output(t, p.Command(bounded(t), "health")); !strings.Contains(printed, "Telegram") {
			t.Errorf("health does not show Telegram:\n%s", printed)
		}
	})
}
