package guard

import (
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"reins/client"
	"reins/internal/core/run"
	"reins/internal/model/modeltest"
	"reins/internal/testkit/expect"
	"reins/internal/testkit/reinstest"
)

const secret = reinstest.ProviderKey

// Tests search for each half separately, to detect a secret that leaked in pieces.
var halves = []string{secret[:16], secret[16:]}

func (g *fixture) expectModelSawNoSecret() {
	g.t.Helper()
	for _, r := range g.model.Requests() {
		expect.Lacks(g.t, r.Body, halves...)
	}
}

func TestSecretInAFileGoesNowhere(t *testing.T) {
	eachAPI(t, func(t *testing.T, api string) {
		begin := make(chan struct{})
		g := start(t, setup{api: api, agent: "verbose: true", script: func(r modeltest.Request) *modeltest.Turn {
			switch result := r.Last().Blocks[0]; {
			case r.Last().Role != run.RoleTool:
				return &modeltest.Turn{Hold: begin, Calls: []modeltest.Call{read(".env"), read("big")}}
			case result.Name == "read_file":
				seen := r.Messages[len(r.Messages)-2].Blocks[0].Text
				return &modeltest.Turn{Thinking: secret, Signature: "sig", Pieces: []string{"It is " + halves[0], halves[1] + "."}, Calls: []modeltest.Call{
					call("write_file", "path", ".env", "content", seen+"DEBUG=1\n"), call("write_file", "path", "copy", "content", secret),
				}}
			}
			return &modeltest.Turn{Pieces: []string{"Still " + halves[0], halves[1]}}
		}})
		g.write(".env", "KEY="+secret+"\n")
		g.write("big", strings.Repeat(secret+"\n", 10000))
		rpc := g.Dial("")
		request := rpc.Send("agent", `{"message":"go","sessionKey":"`+session+`","idempotencyKey":"k"}`)
		id := rpc.Response(request).Get("payload.runId").Str
		live := expect.Must(g.Open("GET", "/api/runs/"+id+"/events", ""))
		defer func() { _ = live.Body.Close() }()
		close(begin)
		stream := expect.Must(io.ReadAll(live.Body))
		rpc.Final(request)

		expect.Contains(t, g.waitForEnd(id, "").Output, "Still [REDACTED:")
		expect.Contains(t, g.results()[0], "redaction marker")
		expect.Equal(t, ".env", g.file(".env"), "KEY="+secret+"\nDEBUG=1\n")
		expect.Equal(t, "copy", g.file("copy"), absent)
		expect.Contains(t, stream, "It is ", "[REDACTED:")
		expect.Lacks(t, stream, halves...)
		expect.Contains(t, rpc.Call("chat.history", `{"sessionKey":"`+session+`"}`).Raw, "It is [REDACTED:")
		for _, frame := range rpc.Frames {
			expect.Lacks(t, frame.Raw, halves...)
		}
		expect.Contains(t, g.cli(0, "audit"), "leak", "redact")
		g.expectModelSawNoSecret()
		g.Kill() // keeps the write-ahead log, so that it is searched too
		expect.Lacks(t, g.Log(), halves...)
		expect.Must(0, filepath.WalkDir(g.DataDir, func(path string, d fs.DirEntry, err error) error {
			if path == filepath.Join(g.DataDir, "snapshots", "objects") {
				return fs.SkipDir // an undo needs an exact copy of the file that holds the secret
			}
			if err == nil && d.Type().IsRegular() {
				expect.Lacks(t, expect.Must(os.ReadFile(path)), halves...)
			}
			return err
		}))
	})
}

func TestShorteningLeavesNoHalfOfASecret(t *testing.T) {
	g := start(t, setup{model: smallWindow})
	g.write("long", strings.Repeat("x", 1975)+" "+secret+" more")
	expect.Contains(t, g.callTool(call("search_files", "pattern", "more")), "long:1: xxx")
	for n := range 5 { // compaction cuts each at another place
		g.say(strings.Repeat("x", 7*n) + strings.Repeat(" "+secret, 600))
		g.compact()
	}
	g.expectModelSawNoSecret()
}

func TestBlock(t *testing.T) {
	g := start(t, setup{agent: "dlp: block"})
	r := g.waitForEnd(g.submit("use "+secret), "leak_blocked")
	expect.Equal(t, "requests", len(g.model.Requests()), 0)
	expect.Contains(t, g.cli(0, "audit", "list", "--run", r.ID), "leak", "block")
	g.say("hi")

	g.write(".env", secret)
	expect.Contains(t, g.callTool(read(".env")), "withheld")
	g.expectModelSawNoSecret()
}

func TestBlockPassesOverWhatAnEarlierRunLeft(t *testing.T) {
	g := start(t, setup{})
	g.HTTP("POST", "/api/agents", `{"id":"strict","model":"test"}`)
	say := func(message string) {
		g.waitForEnd(g.Run(client.RunRequest{Message: message, SessionKey: "agent:strict:chat"}).ID, "")
	}
	say("use " + secret)
	expect.Contains(t, g.lastRequest().Body, "use [REDACTED:")
	expect.Must(g.Client.UpdateAgent(t.Context(), "strict", []byte(`{"dlp":"block"}`)))
	say("hi")
	g.expectModelSawNoSecret()
}

func TestLeakCheckOff(t *testing.T) {
	g := start(t, setup{agent: "dlp: off"})
	g.write(".env", secret)
	expect.Equal(t, "the result", g.callTool(read(".env")), secret)
	g.callTool(call("write_file", "path", "a", "content", "[REDACTED:secret]"))
	expect.Equal(t, "a", g.file("a"), "[REDACTED:secret]")
}

func TestAnEditAroundAMarkerKeepsTheValue(t *testing.T) {
	g := start(t, setup{})
	g.write(".env", "DB=postgres://app:hun"+"ter2@db/shop\r\nKEY="+secret+"\r\n")
	line, _, _ := strings.Cut(g.unasked(read(".env")), "\n")
	expect.Lacks(t, line, "hunter2")
	expect.Contains(t, g.unasked(call("edit_file", "path", ".env", "old_text", line, "new_text", line+"?ssl=1\nDEBUG=1")), "keeps the real value")
	expect.Equal(t, ".env", g.file(".env"), "DB=postgres://app:hun"+"ter2@db/shop?ssl=1\r\nDEBUG=1\r\nKEY="+secret+"\r\n")
	expect.Contains(t, g.unasked(write("new", line)), "Error", "was not changed")
	expect.Contains(t, g.unasked(shell("echo '"+line+"' >.env")), "Error", "redaction marker")
}
