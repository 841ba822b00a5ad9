package console

import (
	"bytes"
	"image"
	"image/png"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"reins/internal/model/modeltest"
	"reins/internal/testkit/expect"
)

const (
	replies   = `texts(".thread .prose")`
	endedRuns = `all(".thread .after").length`
)

func TestChatStreamsAndSurvivesAReload(t *testing.T) {
	hold := make(chan struct{})
	g := start(t, "/chat", modeltest.Sequence(modeltest.Turn{Pieces: []string{"A **bo", "ld** start!"}, Hold: hold}))
	g.fill("Message", "Line one")
	g.do(chromedp.KeyEvent(kb.Enter, chromedp.KeyModifiers(kb.ModifierShift)))
	g.keys("two" + kb.Enter)
	conversation := func(ended int) {
		t.Helper()
		g.until(endedRuns, ended)
		g.until(replies, "A bold start!")
		g.until(`texts(".prose strong")`, "bold")
		g.until(`all(".said").map((e) => e.innerText)`, "Line one\ntwo")
		g.until(`!control("Stop")`, ended == 1)
	}
	conversation(0)
	g.reload()
	conversation(0)
	close(hold)
	conversation(1)
	g.reload()
	conversation(1)
	expect.Equal(t, "model calls", len(g.model.Requests()), 1)
}

func TestChatSurvivesARestart(t *testing.T) {
	var finish atomic.Bool
	g := start(t, "/chat", func(modeltest.Request) modeltest.Turn {
		if finish.Load() {
			return modeltest.Turn{Text: "Once upon a time, the end."}
		}
		return modeltest.Turn{Text: "Once upon a time,", Hold: make(chan struct{})}
	})
	g.expect(gatewayAway, unavailable)
	for i, stop := range []func(){g.Kill, g.Stop} {
		finish.Store(false)
		g.say("A story")
		g.until(`times("Once upon a time")`, i+1)
		stop()
		finish.Store(true)
		g.Start()
		g.until(endedRuns, i+1)
		g.until(replies, strings.Repeat("|Once upon a time, the end.", i+1)[1:])
	}
}

func TestChatImagesToolsAndSessions(t *testing.T) {
	g := start(t, "/chat", nil)
	var picture bytes.Buffer
	expect.Must(0, png.Encode(&picture, image.NewGray(image.Rect(0, 0, 31, 17))))
	file := filepath.Join(g.Dir, "dot.png")
	expect.Must(0, os.WriteFile(file, picture.Bytes(), 0o600))
	expect.Must(0, os.WriteFile(filepath.Join(g.Workspace, "note.txt"), []byte("buy oats"), 0o600))
	const pictures = `all(".said img").map((e) => e.alt + " " + e.naturalWidth)`

	g.find("Attach files")
	g.do(chromedp.SetUploadFiles(chromedp.CSS("input[type=file]"), []string{file}))
	g.find("Remove dot.png")
	g.say("What is this?")
	g.until(replies, "What is this?")
	g.until(endedRuns, 1)
	g.until(pictures, "dot.png 31")
	var sent []byte
	for _, block := range g.model.Requests()[0].Last().Blocks {
		sent = append(sent, block.Data...)
	}
	expect.Equal(t, "the model got the image", bytes.Equal(sent, picture.Bytes()), true)

	g.press("New chat")
	g.see("What should main do?")
	g.say("read note.txt")
	toolStep := func() {
		t.Helper()
		g.until(endedRuns, 1)
		g.until(`texts(".tool.good")`, "read_file note.txt")
		g.press("read_file")
		g.has(`texts(".tool pre")`, `"path": "note.txt"`, "|", "buy oats")
		g.has(replies, "Result:", "buy oats")
	}
	toolStep()

	g.until(`texts(".sessions a > span")`, "read note.txt|What is this?")
	g.press("What is this?")
	g.until(pictures, "dot.png 31")
	g.gone("buy oats")
	g.press("read note.txt")
	g.until(`texts("h1")`, "read note.txt")
	toolStep()
}

func TestChatStopAndFailure(t *testing.T) {
	g := start(t, "/chat", nil)
	g.say("wait")
	g.until(replies, "Thinking it over…")
	g.press("Stop")
	g.see("Stopped")
	g.until(`!control("Stop")`, true)
	expect.Equal(t, "the state", g.api("GET", "/api/runs", "").Get("runs.0.state").Str, "cancelled")

	g.say("refuse no such luck")
	for range 2 {
		g.until(endedRuns, 2)
		g.has(`texts(".note.bad").at(-1)`, "no such luck")
		g.until(`times("Stopped")`, 1)
		g.reload()
	}

	// What cannot be sent is kept, and can be sent later.
	g.until(endedRuns, 2)
	g.expect(gatewayAway, unavailable)
	g.Stop()
	g.fill("Message", "Still there?")
	g.press("Send")
	g.see("The gateway is not answering")
	g.Start()
	g.press("Send")
	g.until(replies+".at(-1)", "Still there?")
}
