package guard

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"

	"reins/client"
	"reins/internal/core/run"
	"reins/internal/model/modeltest"
	"reins/internal/testkit/expect"
)

const smallWindow = "context_tokens: 8000, price: {input: 1, output: 1}"

var (
	tooLong = &modeltest.Turn{Status: 400, Body: `{"error":{"message":"prompt is too long"}}`}
	refusal = &modeltest.Turn{Status: 400, Body: `{"error":{"message":"cannot process that"}}`}
)

// within8k refuses what does not fit in 8,000 tokens.
func within8k(r modeltest.Request) *modeltest.Turn {
	if len(r.Body) > 4*8000 {
		return tooLong
	}
	return nil
}

func TestCancelBetweenCallsThenCompactTwice(t *testing.T) {
	eachAPI(t, func(t *testing.T, api string) {
		g := start(t, setup{api: api, agent: unconfined})
		g.write("a.txt", "alpha")
		id := g.submit(callsMessage(read("a.txt"), shell("touch m")))
		g.waitForApproval(id)
		g.cancel(id)

		g.say("and now?")
		sent := g.lastRequest().Messages
		expect.Equal(t, "the first result", sent[2].Blocks[0].Text, "alpha")
		expect.Contains(t, sent[3].Blocks[0].Text, "interrupted")
		g.compact()
		g.compact()
		expect.Equal(t, "the reply", g.say("hi").Output, "ok")
		expect.Contains(t, g.lastRequest().Messages[0].Text(), "Summary of the conversation", "notes")
		expect.Equal(t, "requests, with none refused", len(g.model.Requests()), 5)
		expect.Equal(t, "m", g.file("m"), absent)
	})
}

func TestLargeResultsFitASmallWindow(t *testing.T) {
	var whole, got strings.Builder
	for i := 0; whole.Len() < 200<<10; i++ {
		fmt.Fprintf(&whole, "línea %d\n", i)
	}
	cut := regexp.MustCompile(`\n\[\d+ bytes cut here; read_saved {"id":"(.*)","offset":(\d+)}`)
	goOn := regexp.MustCompile(`\n\[(?:go on at offset (\d+) of \d+|end)\]$`)
	var saved atomic.Value
	g := start(t, setup{model: smallWindow, agent: "budget: {turns: 100}", script: func(r modeltest.Request) *modeltest.Turn {
		result := r.Last().Blocks[0]
		if turn := within8k(r); turn != nil || r.Last().Role != run.RoleTool {
			return turn
		}
		offset := ""
		if m := cut.FindStringSubmatch(result.Text); m != nil && saved.CompareAndSwap(nil, m[1]) {
			head, _, _ := strings.Cut(result.Text, m[0])
			got.WriteString(head)
			offset = m[2]
		} else if m := goOn.FindStringSubmatch(result.Text); m != nil {
			got.WriteString(strings.TrimSuffix(result.Text, m[0]))
			offset = m[1]
		}
		if offset == "" {
			return nil
		}
		return &modeltest.Turn{Calls: []modeltest.Call{call("read_saved", "id", saved.Load(), "offset", offset)}}
	}})
	g.write("big", whole.String())
	expect.Contains(t, g.events(g.say(callsMessage(read("big"))).ID), "summarised")
	expect.Contains(t, g.lastRequest().Messages[0].Text(), "The request being worked on", "big")
	expect.Equal(t, "the pages make up the whole", got.String() == whole.String(), true)

	var calls []modeltest.Call
	for _, name := range []string{"a", "b", "c", "d"} {
		g.write(name, strings.Repeat(name, 12<<10))
		calls = append(calls, read(name))
	}
	g.say(callsMessage(calls...))
	expect.Equal(t, "results", len(g.results()), 4)
	for i, text := range g.results() {
		expect.Contains(t, text, strings.Repeat("abcd"[i:i+1], 100), "read_saved")
	}
	for _, r := range g.model.Requests() {
		expect.Equal(t, "a request overflowed", within8k(r), nil)
	}
}

func TestOverflowIsRetriedABoundedNumberOfTimes(t *testing.T) {
	var full atomic.Bool
	g := start(t, setup{script: func(modeltest.Request) *modeltest.Turn {
		return map[bool]*modeltest.Turn{true: tooLong}[full.Load()]
	}})
	g.say("my name is Ada")
	full.Store(true)
	expect.Contains(t, g.waitForEnd(g.submit("hi"), "context_overflow").Error.Message, "too long")
	if n := len(g.model.Requests()); n > 10 {
		t.Errorf("the model was asked %d times", n)
	}
	full.Store(false)
	g.say("again")
	expect.Contains(t, g.lastRequest().Body, "my name is Ada")
}

func TestMessageLargerThanTheWindowFailsAlone(t *testing.T) {
	g := start(t, setup{model: smallWindow, script: within8k})
	g.waitForEnd(g.submit(strings.Repeat("word ", 20000)), "context_overflow")
	expect.Equal(t, "the reply", g.say("hi").Output, "ok")
}

func TestToolCallWrittenAsText(t *testing.T) {
	t.Parallel()
	script := func(r modeltest.Request) *modeltest.Turn {
		if name, ok := strings.CutPrefix(lastUserText(r), "read "); ok {
			return &modeltest.Turn{Text: `{"name":"read_file","parameters":{"path":"` + name + `"}}`}
		} else if lastUserText(r) == "stop" {
			return &modeltest.Turn{Body: `{"choices":[{"finish_reason":"stop","message":{"tool_calls":[` +
				`{"id":"c","function":{"name":"read_file","arguments":"{\"path\":\"a.txt\"}"}}]}}]}`}
		}
		return nil
	}
	t.Run("warned of", func(t *testing.T) {
		g := start(t, setup{api: "openai", script: script})
		g.write("a.txt", "alpha")
		expect.Contains(t, g.events(g.say("read a.txt").ID), "check the server's tool parser")
		expect.Equal(t, "requests", len(g.model.Requests()), 1)
		g.say("stop")
		expect.Equal(t, "a structured call's result", g.results()[0], "alpha")
	})
	t.Run("opted in", func(t *testing.T) {
		const denyB = "policy: {rules: [{action: READ_FILE, path: b.txt, effect: deny}]}"
		g := start(t, setup{api: "openai", model: "text_tool_calls: true", script: script, agent: denyB})
		g.write("a.txt", "alpha")
		g.say("read a.txt")
		expect.Equal(t, "the result", g.results()[0], "alpha")
		g.say("read b.txt")
		expect.Contains(t, g.results()[0], "policy denies")
	})
}

func TestSignedThinking(t *testing.T) {
	var cut atomic.Bool
	g := start(t, setup{agent: unconfined, script: func(r modeltest.Request) *modeltest.Turn {
		switch {
		case lastUserText(r) == "think":
			return &modeltest.Turn{Signature: "sig-1", Calls: []modeltest.Call{shell("true")}}
		case lastUserText(r) == "cut" && !cut.Swap(true):
			return &modeltest.Turn{Thinking: "half a thought", Cut: true}
		case lastUserText(r) == "cut":
			return &modeltest.Turn{Thinking: "never signed", Text: "ok"}
		}
		return nil
	}})
	id := g.submit("think")
	a := g.waitForApproval(id)
	g.Kill()
	g.Start()
	g.decide(a, "approved")
	g.waitForEnd(id, "")
	expect.Contains(t, g.lastRequest().Body, `{"type":"thinking","thinking":"","signature":"sig-1"}`)

	g.say("cut")
	g.say("go on")
	expect.Contains(t, g.lastRequest().Body, "sig-1")
	expect.Lacks(t, g.lastRequest().Body, "half a thought", "never signed")

	expect.Must(g.Client.UpdateSession(t.Context(), session, []byte(`{"model":"second"}`)))
	g.say("who are you?")
	expect.Equal(t, "the model", g.lastRequest().Model, "second-model")
	expect.Lacks(t, g.lastRequest().Body, "sig-1")
	expect.Equal(t, "requests, with none refused", len(g.model.Requests()), 6)
}

const onePixel = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="

func TestWhatTheProviderRefusesDoesNotJamTheSession(t *testing.T) {
	t.Parallel()
	picky := func(r modeltest.Request) *modeltest.Turn {
		if lastUserText(r) == "slow poison" {
			return &modeltest.Turn{Hold: make(chan struct{})}
		} else if bytes.Contains(r.Body, []byte("poison")) || bytes.Contains(r.Body, []byte(onePixel)) {
			return refusal
		}
		return nil
	}
	for name, spoil := range map[string]func(*fixture){
		"message": func(g *fixture) { g.waitForEnd(g.submit("poison"), "model_rejected") },
		"image": func(g *fixture) {
			request := client.RunRequest{Message: "see", SessionKey: session, Attachments: []client.Attachment{{DataBase64: onePixel}}}
			g.waitForEnd(g.Run(request).ID, "model_rejected")
		},
		"result": func(g *fixture) {
			g.write("a", "poison")
			g.waitForEnd(g.submit(callsMessage(read("a"))), "model_rejected")
		},
		"cancelled message": func(g *fixture) {
			id := g.submit("slow poison")
			g.awaitRequests(2)
			g.cancel(id)
		},
	} {
		t.Run(name, func(t *testing.T) {
			g := start(t, setup{script: picky})
			g.say("my name is Ada")
			spoil(g)
			g.say("hi")
			before := len(g.model.Requests())
			g.say("hi again")
			expect.Equal(t, "requests once it has recovered", len(g.model.Requests()), before+1)
			expect.Contains(t, g.lastRequest().Body, "my name is Ada")
			g.compact()
			g.say("and after compaction")
		})
	}
}

func TestAttachments(t *testing.T) {
	eachAPI(t, func(t *testing.T, api string) {
		g := start(t, setup{api: api})
		g.waitForEnd(g.Run(client.RunRequest{Message: "see", SessionKey: session, Attachments: []client.Attachment{
			{Name: "dot.png", DataBase64: onePixel},
			{Name: "../list.csv", MIME: "text/csv", DataBase64: base64.StdEncoding.EncodeToString([]byte("a,b"))},
		}}).ID, "")
		path := regexp.MustCompile(`attachments/\w+/list.csv`).FindString(g.lastRequest().Last().Text())
		expect.Equal(t, "the attached file", g.callTool(read(path)), "a,b")
		expect.Contains(t, g.lastRequest().Body, onePixel, "image/png")
	})
}
