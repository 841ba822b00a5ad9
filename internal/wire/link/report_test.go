package link

import (
	"bytes"
	"encoding/json"
	"strings"
	"testing"
)

var reports = []struct {
	kind          Type
	payload, want string // want is empty for a refusal
}{
	{TypeProgress, `{"state":"running","phase":"/etc","path":"a"}`, `{"state":"running"}`},
	{TypeProgress, `{"state":"a b"}`, ""},
	{TypeAudit, `{"kind":"policy","decision":"deny","tool":"cat a","actor":"root","agent":"other"}`, `"kind":"policy","decision":"deny"}`},
	{TypeAudit, `{"kind":"approval","decision":"approved"}`, ""},
	{TypeUsage, `{"model":{"name":"<b>"},"usage":{"input_tokens":1}}`, `"name":""`},
	{TypeUsage, `{"usage":{"output_tokens":-1}}`, ""},
	{TypeQuestion, `{"approvalId":"a","actionType":"DEPLOY","requestHash":"short"}`, ""},
	{TypeSettled, `{"approvalId":"a","note":"b"}`, `{"approvalId":"a"}`},
	{TypeEvent, `{"stream":"assistant","data":{"delta":"a","more":1}}`, `"data":{"delta":"a"}`},
	{TypeEvent, `{"stream":"credit","data":{}}`, ""},
	{TypeResult, `{"state":"queued","errorCode":"a b"}`, `{"state":"failed","errorCode":"unknown",`},
	{TypeResult, `{"state":"succeeded","grade":{"class":"V","q":1000,"by":"operator"},"usage":{"cost_usd":-1}}`, `{"state":"succeeded","model"`},
	{TypeResult, `{"state":"succeeded","job":{"outcome":"pr_opened","prUrl":"javascript:a"}}`, `"job":{"outcome":"pr_opened"}`},
	{TypeAssign, `{}`, ""},
}

func TestSanitizeKeepsOnlyValidFields(t *testing.T) {
	for _, r := range reports {
		got, ok := Sanitize(r.kind, json.RawMessage(r.payload))
		if ok != (r.want != "") || !strings.Contains(string(got), r.want) {
			t.Errorf("%s %s: got %s, %t; want %s", r.kind, r.payload, got, ok, r.want)
		}
	}
}

// The gateway must accept unchanged any payload that a runner has rebuilt.
func FuzzRebuild(f *testing.F) {
	for _, r := range reports {
		f.Add(string(r.kind), []byte(r.payload))
	}
	f.Fuzz(func(t *testing.T, kind string, payload []byte) {
		once, ok := Sanitize(Type(kind), payload)
		if !ok {
			return
		}
		if twice, ok := Sanitize(Type(kind), once); !ok || !bytes.Equal(once, twice) {
			t.Errorf("%s became %s, and then %s, %t", payload, once, twice, ok)
		}
	})
}
