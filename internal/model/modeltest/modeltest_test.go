package modeltest_test

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"reins/internal/model/modeltest"
)

func TestStrictness(t *testing.T) {
	const (
		anthropic, openAI = "/v1/messages", "/v1/chat/completions"

		hi     = `{"role":"user","content":"hi"}`
		use    = `,{"role":"assistant","content":[{"type":"tool_use","id":"a","name":"f","input":{}}]}`
		result = `,{"role":"user","content":[{"type":"tool_result","tool_use_id":"a","content":"ok"}]}`
		call   = `,{"role":"assistant","content":null,"tool_calls":[{"id":"a","function":{"name":"f","arguments":"{}"}}]}`
		tool   = `,{"role":"tool","tool_call_id":"a","content":"ok"}`
	)
	for _, c := range []struct{ path, messages, want string }{
		{anthropic, hi + use + result, `"text":"fine"`},
		{anthropic, hi + use + "," + hi, "has no result"},
		{anthropic, hi + result, "answers no open tool call"},
		{anthropic, hi + use + result + use + result, "must be unique"},
		{anthropic, `{"role":"user","content":[]}`, "must not be empty"},
		{anthropic, hi + `,{"role":"assistant","content":[{"type":"thinking","thinking":"hm"},{"type":"text","text":"a"}]},` + hi, "signature"},
		{openAI, hi + call + tool, `"content":"fine"`},
		{openAI, hi + call, "has no result"},
		{openAI, hi + call + tool + tool, "answers no open tool call"},
		{openAI, hi + call + tool + call + tool, "must be unique"},
		{openAI, `{"role":"user","content":""}`, "must not be empty"},
		{openAI, "", "at least one message"},
	} {
		w := httptest.NewRecorder()
		body := strings.NewReader(`{"model":"m","max_tokens":9,"messages":[` + c.messages + `]}`)
		modeltest.Handler(modeltest.Say("fine")).ServeHTTP(w, httptest.NewRequest(http.MethodPost, c.path, body))
		if refused := !strings.Contains(c.want, "fine"); refused != (w.Code == http.StatusBadRequest) || !strings.Contains(w.Body.String(), c.want) {
			t.Errorf("%s %s: got %d %s, want %s", c.path, c.messages, w.Code, w.Body, c.want)
		}
	}
}
