package model

import (
	"encoding/json"
	"flag"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/tidwall/gjson"
	"pgregory.net/rapid"

	"reins/internal/testkit/expect"
)

func TestArgumentsAreCompleteExactlyWhenTheyAreValidJSON(t *testing.T) {
	_ = flag.Set("rapid.seed", "1")
	atoms := rapid.SampledFrom([]string{`}`, `}`, `"a":`, `"}"`, `"\""`, `"\\"`, `"`, `\`, `[`, `]`, `1`, ` `})
	rapid.Check(t, func(t *rapid.T) {
		var s argumentScanner
		text := ""
		for _, fragment := range rapid.SliceOf(rapid.SliceOfN(atoms, 0, 4)).Draw(t, "fragments") {
			text += strings.Join(fragment, "")
			if got := s.isComplete(text); got != json.Valid([]byte(text)) {
				t.Fatalf("%q: got %v", text, got)
			}
			text += "{"
		}
	})
}

// Each reply takes under a second. Rereading it at every fragment would take from minutes to an hour.
func TestAReplyInManyFragmentsTakesLinearWork(t *testing.T) {
	const fragments = 200_000
	call := func(arguments string) string {
		return fmt.Sprintf(`{"choices":[{"delta":{"tool_calls":[{"index":0,"function":{"name":"f","arguments":%q}}]}}]}`, arguments)
	}
	for name, c := range map[string]struct {
		api             API
		first, repeated string
	}{
		"braces in a string": {OpenAI, call(`{"a":"`), call(`{0123456789}`)},
		"nested objects":     {OpenAI, call(`{"a":[`), call(`{"b":12345},`)},
		"broken arguments":   {OpenAI, call(`{"a":"` + strings.Repeat("a", 1<<20) + `",}`), call(`{"b":123456}`)},
		"a signature": {
			Anthropic, `{"type":"content_block_start","index":0,"content_block":{"type":"thinking"}}`,
			`{"type":"content_block_delta","index":0,"delta":{"signature":"0123456789ab"}}`,
		},
	} {
		t.Run(name, func(t *testing.T) {
			var r reply
			expect.OK(t, codecFor(c.api).decode(&r, gjson.Parse(c.first)))
			before := r.size
			deadline := time.Now().Add(30 * time.Second)
			for i := 0; i < fragments && time.Now().Before(deadline); i++ {
				expect.OK(t, codecFor(c.api).decode(&r, gjson.Parse(c.repeated)))
			}
			expect.Equal(t, "parts", len(r.parts), 1)
			expect.Equal(t, "bytes added before the deadline", r.size-before, 12*fragments)
		})
	}
}

func TestOneEventOpensNoCallsPastTheLimit(t *testing.T) {
	var calls []string
	for i := range 4 * maxReplyBlocks {
		calls = append(calls, fmt.Sprintf(`{"index":%d}`, i))
	}
	var r reply
	expect.OK(t, codecFor(OpenAI).decode(&r, gjson.Parse(`{"choices":[{"delta":{"tool_calls":[`+strings.Join(calls, ",")+`]}}]}`)))
	expect.Equal(t, "parts", len(r.parts), maxReplyBlocks+1)
}
