package openai

import (
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tidwall/gjson"

	"reins/internal/base/sse"
	"reins/internal/core/run"
	"reins/internal/ingress/httpapi"
	"reins/internal/model"
	"reins/internal/model/inbound"
	"reins/internal/testkit/expect"
)

func TestAWaitingAnswerIsKeptAlive(t *testing.T) {
	const failure = `{"error":{"message":"late","type":"server_error","code":"timeout"}}`
	for _, c := range []struct {
		stream bool
		wait   time.Duration
		status int
		body   string
	}{
		{true, 14 * time.Second, 504, failure + "\n"},
		{true, 31 * time.Second, 200, ":\n\n:\n\ndata: " + failure + "\n\ndata: [DONE]\n\n"},
		{false, 44 * time.Second, 504, failure + "\n"},
		{false, 61 * time.Second, 200, "\n\n" + failure + "\n"},
	} {
		synctest.Test(t, func(t *testing.T) {
			w := httptest.NewRecorder()
			out := &httpapi.Response{W: w}
			out.StartKeepAlive(c.stream)
			<-time.After(c.wait)
			sendError(out, run.Errorf(run.CodeTimeout, "late"))
			out.Close()
			<-time.After(time.Hour)
			expect.Equal(t, "status", w.Code, c.status)
			expect.Equal(t, "body", w.Body.String(), c.body)
		})
	}
}

func TestStreamedTextIsSentOnce(t *testing.T) {
	var got strings.Builder
	assembler := &textAssembler{reply: inbound.NewChatReply(&model.Raw{}, "", time.Time{}), send: func(events []sse.Event) error {
		for _, e := range events {
			got.WriteString(gjson.GetBytes(e.Data, "choices.0.delta.content").Str)
		}
		return nil
	}}
	stored := func(stream run.Stream, data any) run.Event {
		return run.Event{Seq: 1, Stream: stream, Data: run.JSON(data)}
	}
	live := func(text run.Text) run.Event { return run.NewEvent(run.StreamAssistant, text) }
	retry := stored(run.StreamNotice, run.Notice{Kind: run.NoticeRetry})
	for _, e := range []run.Event{
		retry, live(run.Text{Delta: "a", Start: true}), stored(run.StreamAssistant, run.Text{Delta: "ab", Start: true}),
		live(run.Text{Delta: "c"}), stored(run.StreamAssistant, run.Text{Delta: "c"}), stored(run.StreamTool, run.ToolStep{}), retry,
		stored(run.StreamAssistant, run.Text{Delta: "d", Start: true}), retry, live(run.Text{Delta: "e", Start: true}),
	} {
		expect.OK(t, assembler.handleEvent(e))
	}
	expect.OK(t, assembler.end(run.TextMessage(run.RoleAssistant, "f")))
	expect.Equal(t, "text", got.String(), "abc\n\nd\n\n[That was cut off. Starting again.]\n\ne\n\nf")
}

func TestOnlyTheEndOfALongChatIsKept(t *testing.T) {
	image := run.Message{Role: run.RoleUser, Blocks: []run.Block{{Type: run.BlockFile, File: &run.FileInfo{}}}}
	chat := []run.Message{run.TextMessage(run.RoleUser, "lost"), run.TextMessage(run.RoleAssistant, "a secret"), image, image}
	kept := recentMessages(chat, 35, 1)
	expect.Equal(t, "the prompt", inlineHistory(kept[:2], "now"),
		"The conversation so far:\n\nassistant: a …\n\nuser: [An image is no longer shown.]\n\nThe user now says:\n\nnow")
	expect.Equal(t, "the newest image", kept[2].Blocks[1].Type, run.BlockFile)
}

func FuzzTranslate(f *testing.F) {
	f.Add(`{"messages":[{"role":"user","content":"a"},{"role":"tool","content":"b"},{"role":"user","content":[{"type":"text","text":"c"}]}]}`)
	f.Fuzz(func(t *testing.T, body string) {
		if raw, err := model.ParseRaw(model.OpenAI, nil, []byte(body)); err == nil {
			if _, err := translate(raw, run.Agent{Capabilities: run.Capabilities{ReadsTranscript: true}}, ""); run.CodeOf(err) == run.CodeInternal {
				t.Error(err)
			}
		}
	})
}
