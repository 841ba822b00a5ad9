package e2e

import (
	"encoding/json"
	"io"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"reins/client"
	"reins/internal/base/sse"
	"reins/internal/testkit/expect"
)

func TestEventsAreReplayed(t *testing.T) {
	g := start(t, "")
	path := "/api/runs/" + g.Run(client.RunRequest{Message: "tool"}).ID + "/events"
	all := []string{"lifecycle start", "tool start", "tool result", "assistant read it", "credit ", "lifecycle end"}
	for after := range len(all) + 1 {
		_, body := g.HTTP("GET", path, "", "Last-Event-ID", strconv.Itoa(after))
		events := sse.NewReader(strings.NewReader(body))
		for i, summary := range all[after:] {
			e, err := events.Next()
			expect.OK(t, err)
			data := gjson.ParseBytes(e.Data)
			expect.Equal(t, "id and seq", e.ID+" "+data.Get("seq").Raw, strconv.Itoa(after+i+1)+" "+e.ID)
			expect.Equal(t, "event", data.Get("stream").Str+" "+data.Get("data.phase").Str+data.Get("data.delta").Str, summary)
		}
		_, err := events.Next()
		expect.Equal(t, "the end", err, io.EOF)
	}
	g.api(400, "GET", path, "", "Last-Event-ID", "-1")
}

func TestLiveTextThenRevocation(t *testing.T) {
	g := start(t, "")
	token := g.token("read")
	ahead := g.submitHeld("s")
	held := g.submit("hold", "s")
	resp, err := g.Open("GET", "/api/runs/"+held.ID+"/events", "", "Authorization", "Bearer "+token)
	expect.OK(t, err)
	defer func() { _ = resp.Body.Close() }()
	expect.Equal(t, "type", resp.Header.Get("Content-Type"), "text/event-stream")
	g.api(202, "POST", "/api/runs/"+ahead.ID+"/cancel", "") // the followed run begins only now
	events := sse.NewReader(resp.Body)
	for text := ""; text != "first second"; {
		e, err := events.Next()
		expect.OK(t, err)
		if data := gjson.ParseBytes(e.Data); data.Get("stream").Str == "assistant" {
			want(t, data, "seq", "")
			text += data.Get("data.delta").Str
		}
	}
	g.api(204, "DELETE", "/api/tokens/read", "")
	_, err = io.Copy(io.Discard, resp.Body)
	expect.Equal(t, "the stream is broken off", err, io.ErrUnexpectedEOF)
}

// After a restart the model begins its message again. A follower gets a resume event, and no stored
// event twice.
func TestFollowAcrossARestart(t *testing.T) {
	t.Parallel()
	for name, stop := range map[string]func(*fixture){"SIGKILL": (*fixture).Kill, "SIGTERM": (*fixture).Stop} {
		t.Run(name, func(t *testing.T) {
			g := start(t, "limits: {drain: 1ms}")
			g.Client.Patience = time.Minute
			var text string
			for e, err := range g.Client.Follow(t.Context(), g.submit("hold", "").ID, 0) {
				expect.OK(t, err)
				var data struct{ Phase, Delta string }
				expect.OK(t, json.Unmarshal(e.Data, &data))
				text += data.Delta
				if data.Phase != "" {
					text += "<" + data.Phase + ">"
				}
				if text == "<start>first second" && data.Delta != "" {
					stop(g)
					g.release()
					g.Start()
				}
			}
			expect.Equal(t, "the follower was told", text, "<start>first second<resume>first second<end>")
		})
	}
}

func TestLargestMessageCanBeFollowed(t *testing.T) {
	g := start(t, "")
	message := strings.Repeat("\x01", 1<<20) // six times as long in JSON
	var text client.Text
	for e, err := range g.Client.Follow(t.Context(), g.Run(client.RunRequest{Agent: "echo", Message: message}).ID, 0) {
		expect.OK(t, err)
		if e.Stream == client.StreamAssistant {
			expect.OK(t, json.Unmarshal(e.Data, &text))
		}
	}
	expect.Equal(t, "the text is whole", text.Delta == "Echo: "+message, true)
}
