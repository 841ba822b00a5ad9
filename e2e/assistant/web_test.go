package assistant

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"

	"reins/client"
	"reins/internal/core/run"
	"reins/internal/model/modeltest"
	"reins/internal/testkit/expect"
	"reins/internal/testkit/reinstest"
)

func TestTheWebIsSearchedAndRead(t *testing.T) {
	t.Parallel()
	const key = "brave-key-for-tests-51c9a3f7"
	site := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/page" {
			w.Header().Set("Content-Type", "text/html; charset=iso-8859-1")
			_, _ = io.WriteString(w, "<nav><a href=/>Home</a></nav><main><h1>Caf\xe9</h1><ul><li><a href=/tea>Tea</a></ul></main>")
		} else if r.Header.Get("X-Subscription-Token") == key {
			_, _ = fmt.Fprintf(w, `{"type":"search","web":{"results":[{"title":"T","url":"https://example.com/","description":"has the key: %t"}]}}`, strings.Contains(r.URL.RawQuery, key))
		}
	}))
	t.Cleanup(site.Close)
	// The model calls the tool that a message names, and answers with the result.
	model := modeltest.New(t, func(r modeltest.Request) modeltest.Turn {
		if r.Last().Role == run.RoleTool {
			return modeltest.Turn{Text: r.Last().Blocks[0].Text}
		}
		name, input, _ := strings.Cut(strings.ReplaceAll(r.Last().Text(), "KEY", key), " ")
		return modeltest.Turn{Calls: []modeltest.Call{{Name: name, Input: input}}}
	})
	g := reinstest.New(t, reinstest.ModelConfig("openai", model.URL)+fmt.Sprintf(`
search: {provider: brave, api_key: %s, base_url: %q}
fetch: {allow_private: true}
agents:
  main: {timezone: Pacific/Kiritimati, policy: {rules: [{action: FETCH_URL, effect: allow}]}}
  barred: {timezone: Pacific/Pago_Pago, policy: {rules: [{action: SEARCH_WEB, effect: deny}]}}
`, key, site.URL)).Start()
	call := func(agent, line string) string { return g.Run(client.RunRequest{Agent: agent, Message: line}).Output }

	expect.Equal(t, "a search", call("main", `web_search {"query":"what is KEY"}`), "T\nhttps://example.com/\nhas the key: false")
	expect.Contains(t, call("barred", `web_search {"query":"tea"}`), "policy denies")
	expect.Contains(t, call("main", `web_search {"query":"tea","within":"hour"}`), "day, week, month or year")
	expect.Equal(t, "a page", call("main", `fetch_url {"url":"`+site.URL+`/page"}`),
		"[read as windows-1252; if the text looks wrong, pass another encoding]\n# Café\n\n- [Tea]("+site.URL+"/tea)\n\n[only the main content is shown: set all to true for the whole page]")
	expect.Contains(t, call("main", `fetch_url {"url":"`+site.URL+`/page","all":true}`), "[Home]")

	// The two zones are 25 hours apart, and so never have the same date.
	now := call("main", "current_time {}")
	expect.Contains(t, now, "+14:00 (Pacific/Kiritimati)")
	_, err := time.Parse(time.RFC3339, strings.Fields(now)[1])
	expect.OK(t, err)
	today := func(request int) string { return strings.Split(model.Requests()[request].System, "Today is")[1] }
	expect.Equal(t, "the same day", today(0) == today(2), false)
	expect.Equal(t, "search is offered", slices.Contains(model.Requests()[0].Tools, "web_search"), true)
}
