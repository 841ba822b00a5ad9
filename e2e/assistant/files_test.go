package assistant

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"image"
	"image/png"
	"net/http"
	"net/http/httptest"
	"os"
	"regexp"
	"strings"
	"testing"

	"reins/client"
	"reins/internal/core/run"
	"reins/internal/model/modeltest"
	"reins/internal/testkit/expect"
	"reins/internal/testkit/reinstest"
)

// lookAndTell calls the tool that a message names after a slash. Otherwise it answers with the last
// message's text and the size of every image that it was sent.
func lookAndTell(r modeltest.Request) modeltest.Turn {
	if call, ok := strings.CutPrefix(r.Last().Text(), "/"); ok {
		name, input, _ := strings.Cut(call, " ")
		return modeltest.Turn{Calls: []modeltest.Call{{Name: name, Input: input}}}
	}
	text := ""
	for _, b := range r.Last().Blocks {
		text += b.Text
	}
	text += " sees:"
	for _, m := range r.Messages {
		for _, b := range m.Blocks {
			if b.Type == run.BlockFile {
				size, _, _ := image.DecodeConfig(bytes.NewReader(b.Data))
				text += fmt.Sprintf(" %dx%d", size.Width, size.Height)
			}
		}
	}
	return modeltest.Turn{Text: text}
}

func TestImagesAndDocumentsReachTheModel(t *testing.T) {
	t.Parallel()
	var tall bytes.Buffer
	expect.OK(t, png.Encode(&tall, image.NewGray(image.Rect(0, 0, 100, 3000))))
	const tiles = " 100x1540 100x1540"
	site := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/tall" {
			_, _ = w.Write(tall.Bytes())
			return
		}
		_, _ = w.Write(expect.Must(os.ReadFile("../../internal/host/document/testdata/budget.xlsx")))
	}))
	t.Cleanup(site.Close)
	for _, api := range []string{"anthropic", "openai"} {
		g := reinstest.New(t, reinstest.ModelConfig(api, modeltest.New(t, lookAndTell).URL)+`
fetch: {allow_private: true}
agents: {main: {policy: {rules: [{action: FETCH_URL, effect: allow}]}}}`).Start()
		say := func(session, message string, files ...[]byte) string {
			req := client.RunRequest{Agent: "main", SessionKey: session, Message: message}
			for _, data := range files {
				req.Attachments = append(req.Attachments, client.Attachment{Name: "screen.png", DataBase64: base64.StdEncoding.EncodeToString(data)})
			}
			return g.Run(req).Output
		}

		reply := say("a", "file this", tall.Bytes())
		expect.Contains(t, reply, "100x3000 pixels, in 2 parts", "sees:"+tiles)
		expect.Equal(t, "a later turn", say("a", "thanks"), "thanks sees:"+tiles)
		path := regexp.MustCompile(`attachments/\w+/screen.png`).FindString(reply)
		expect.Contains(t, say("b", `/read_file {"path":"`+path+`"}`), "from the result of read_file", "part 2 of 2", "sees:"+tiles)

		expect.Contains(t, say("c", "and this", tall.Bytes()[:100]), "which you cannot see, because it is a damaged or incomplete image")
		expect.Equal(t, "the turn after a damaged image", say("c", "thanks"), "thanks sees:")

		expect.Contains(t, say("d", `/fetch_url {"url":"`+site.URL+`/tall"}`), "sees:"+tiles)
		expect.Contains(t, say("e", `/fetch_url {"url":"`+site.URL+`/budget","sheet":2}`), "1,Café")
	}
}
