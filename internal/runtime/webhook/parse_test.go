package webhook

import (
	"encoding/json"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/tidwall/gjson"

	"reins/internal/core/run"
)

// parseCases maps JSON values of one callback member to the expected value at a path in the stored
// callback.
var parseCases = []struct {
	member, path string
	values       map[string]string
}{
	{"success", "success", map[string]string{
		`true`: `true`, `1`: `true`, `1.0`: `true`, `"1"`: `true`, `"tRuE"`: `true`, `false`: `false`, `null`: `false`, `2`: `false`, `"yes"`: `false`, `[true]`: `false`,
	}},
	{"output", "output", map[string]string{
		`"\ud83c\udf0d"`: `"🌍"`, `null`: `""`, `1.50`: `"1.50"`, `false`: `"false"`, `{ "a": [1, " <"] }`: `"{\"a\":[1,\" <\"]}"`, "\"a\xffb\"": `"a�b"`,
	}},
	{"plan", "plan", map[string]string{`["a"]`: `"[\"a\"]"`, `"x` + strings.Repeat("é", 9000) + `"`: `"x` + strings.Repeat("é", 8191) + `"`}},
	{"quality_score", "qualityScore", map[string]string{
		`0.12345`: `0.123`, `" 0.9996"`: `1`, `7`: `1`, `-1`: `0`, `0`: `0`, `null`: `null`, `"good"`: `null`, `"NaN"`: `null`, `true`: `null`, `""`: `null`,
	}},
	{"execution_time", "executionTime", map[string]string{`1.5`: `1.5`, `"2.5"`: `2.5`, `-1`: `0`, `"Inf"`: `0`, `1e999`: `0`, `{}`: `0`}},
	{"events", "events.#.event_type", map[string]string{
		`{"event_type":"A"}`: ``, `"A"`: ``, `[1,null,{},{"event_type":2},{"event_type":"RUN_SCORED"},{"event_type":"A"}]`: `["A"]`,
		`[{"event_type":"` + strings.Repeat("🌍", 70) + `"}]`: `["` + strings.Repeat("🌍", 64) + `"]`,
	}},
	{"events", "events.#.success", map[string]string{`[{"event_type":"A"},{"event_type":"A","success":null},{"event_type":"A","success":"no"}]`: `[true,true,false]`}},
	{"events", "events.0.detail", map[string]string{
		`[{"event_type":"A","detail":{ "a": 1 }}]`: `{"a":1}`, `[{"event_type":"A","detail":"` + strings.Repeat("x", 16<<10) + `"}]`: `{"truncated":true}`,
	}},
	{"artifacts", "artifacts.#.size", map[string]string{`null`: `[]`, `[]`: `[]`, `[{"data_base64":"aGk="}]`: `[2]`}},
}

func TestCallbacksAreReadLeniently(t *testing.T) {
	for _, r := range parseCases {
		for sent, want := range r.values {
			c, _, err := parseCallback(gjson.Parse(`{"` + r.member + `":` + sent + `}`))
			if got := gjson.GetBytes(run.JSON(c), r.path).Raw; got != want || err != nil {
				t.Errorf("%s %.100s: got %.100s, %v; want %.100s", r.member, sent, got, err, want)
			}
		}
	}
}

// Any JSON object is either refused with a client error, or gives a callback that is within the
// limits and can be stored.
func FuzzParseCallback(f *testing.F) {
	for _, r := range parseCases {
		for sent := range r.values {
			if len(sent) < 1000 {
				f.Add([]byte(`{"` + r.member + `":` + sent + `}`))
			}
		}
	}
	f.Fuzz(func(t *testing.T, body []byte) {
		doc := gjson.ParseBytes(body)
		if run.TooDeep(body) || !json.Valid(body) || !doc.IsObject() {
			return
		}
		c, files, err := parseCallback(doc)
		if code := run.CodeOf(err); code == run.CodeInvalid || code == run.CodeTooLarge {
			return
		}
		var back run.Callback
		stored := run.JSON(c)
		if err != nil || !utf8.Valid(stored) || json.Unmarshal(escapeNonASCII(stored), &back) != nil || back.Output != c.Output {
			t.Fatalf("%v: %s does not survive being stored", err, stored)
		}
		if len(files) > maxArtifacts || len(c.Plan) > maxNoteBytes || c.Seconds < 0 || c.Tokens < 0 || c.Quality != nil && (*c.Quality < 0 || *c.Quality > 1) {
			t.Fatalf("%s is outside the limits", stored)
		}
	})
}
