package model_test

import (
	"bytes"
	"encoding/json"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"reins/internal/core/run"
	"reins/internal/model"
	"reins/internal/model/modeltest"
	"reins/internal/testkit/expect"
)

var madeUpID = regexp.MustCompile(`call_[A-Z2-7]{26}`)

// Each testdata/name.stream is a response's body, and name.json the message or
// error that it must give. The streams are written from the formats that those
// servers document; they are not recordings.
func TestStreams(t *testing.T) {
	paths, _ := filepath.Glob("testdata/*.stream")
	expect.Same(t, len(paths) > 0, true)
	for _, path := range paths {
		t.Run(filepath.Base(path), func(t *testing.T) {
			api := model.OpenAI
			if strings.Contains(path, "anthropic") {
				api = model.Anthropic
			}
			c := setUp(t, api, modeltest.Sequence(modeltest.Turn{Body: string(read(t, path))}), priced(model.Price{})).try(chat())
			c.Model = run.ModelRef{}
			got := run.JSON(c.Message)
			if c.err != nil {
				got = run.JSON(c.err)
			} else {
				expect.Same(t, c.streamed, c.Text())
			}
			var want bytes.Buffer
			expect.Same(t, json.Compact(&want, read(t, strings.TrimSuffix(path, "stream")+"json")), nil)
			expect.Same(t, madeUpID.ReplaceAllString(string(got), "made-up"), want.String())
		})
	}
}

func read(t testing.TB, path string) []byte {
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return data
}

func TestThinkTagsAreFoundHoweverTheTextIsCut(t *testing.T) {
	turns := make(chan modeltest.Turn, 1)
	r := setUp(t, model.OpenAI, func(modeltest.Request) modeltest.Turn { return <-turns })
	rapid.Check(t, func(rt *rapid.T) {
		var turn modeltest.Turn
		for rest := "\n<think>a <</thin b</think>\n\n<b>{\"text\":\"c\"}<think>"; rest != ""; {
			n := rapid.IntRange(1, len(rest)).Draw(rt, "bytes")
			turn.Pieces = append(turn.Pieces, rest[:n])
			rest = rest[n:]
		}
		turns <- turn
		if c := r.try(chat()); c.err != nil || c.Blocks[0].Text != "a <</thin b" || c.streamed != `<b>{"text":"c"}<think>` {
			rt.Fatalf("got %+v, %v", c.Blocks, c.err)
		}
	})
}

// Any response must give either an error with a code, or a message that can be stored and that a
// strict server accepts as history.
func FuzzStreams(f *testing.F) {
	paths, _ := filepath.Glob("testdata/*.stream")
	for _, path := range paths {
		f.Add(read(f, path), strings.Contains(path, "anthropic"))
	}
	deep := strings.Repeat("[", 9998) + strings.Repeat("]", 9998)
	f.Add([]byte(`{"choices":[{"message":{"tool_calls":[{"function":{"name":"f","arguments":"{\"a\":`+deep+`}"}}]}}]}`), false)
	f.Fuzz(func(t *testing.T, body []byte, anthropic bool) {
		api := model.OpenAI
		if anthropic {
			api = model.Anthropic
		}
		c := setUp(t, api, modeltest.Sequence(modeltest.Turn{Status: 200, Body: string(body)})).try(chat())
		if c.err != nil {
			expect.Same(t, run.CodeOf(c.err) != run.CodeInternal, true)
			return
		}
		var stored run.Message
		expect.Same(t, json.Unmarshal(run.JSON(c.Message), &stored), nil)
		setUp(t, api, modeltest.Say("ok")).mustComplete(chat(append(withResults(stored), user("go on"))...))
	})
}
