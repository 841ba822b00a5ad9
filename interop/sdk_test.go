package interop

import (
	"crypto/rand"
	_ "embed"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"reins/client"
	"reins/internal/core/run"
	"reins/internal/model/modeltest"
	"reins/internal/testkit/reinstest"
)

//go:embed testdata/sdk.mjs
var sdkScript string

// startBridge starts a gateway with a job that never ends, and returns the bridge's URL and the
// job's bridge key.
func startBridge(t *testing.T, models string) (bridge, key string) {
	keys := make(chan string, 1)
	agent := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		if strings.HasSuffix(r.URL.Path, "/jobs") {
			keys <- gjson.GetBytes(body, "llm.key").Str
		} else if strings.HasSuffix(r.URL.Path, "/events") {
			<-r.Context().Done()
		}
		_, _ = io.WriteString(w, `{"status":"up"}`)
	}))
	t.Cleanup(agent.Close)
	bridge = reinstest.New(t, "").URL // a port that stays free
	g := reinstest.New(t, fmt.Sprintf("%sbridge: {listen: %s}\nagents:\n  main: {runtime: job, model: test, url: %s, token: %s}",
		models, strings.TrimPrefix(bridge, "http://"), agent.URL, rand.Text())).Start()
	if _, err := g.Client.Submit(t.Context(), client.RunRequest{Message: "work"}); err != nil {
		t.Fatal(err)
	}
	select {
	case key = <-keys:
	case <-bounded(t).Done():
		t.Fatal("the agent was given no job")
	}
	return bridge, key
}

func TestOfficialSDKsThroughTheBridge(t *testing.T) {
	for _, provider := range []string{"anthropic", "openai"} {
		t.Run(provider, func(t *testing.T) {
			script := node(t)
			city := rand.Text()
			model := modeltest.New(t, func(r modeltest.Request) modeltest.Turn {
				if last := r.Last(); last.Role == run.RoleTool {
					return modeltest.Turn{Pieces: []string{"It is ", last.Blocks[0].Text}}
				}
				call := modeltest.Call{Name: r.Tools[0], Input: `{"city":"` + city + `"}`}
				return modeltest.Turn{Pieces: []string{"Let me ", "look."}, Calls: []modeltest.Call{call}}
			})
			bridge, key := startBridge(t, reinstest.ModelConfig(provider, model.URL))
			for sdk, stops := range map[string][2]string{"anthropic": {"tool_use", "end_turn"}, "openai": {"tool_calls", "stop"}} {
				want := fmt.Sprintf("Let me look. | %s | 12 5\nweather\nIt is sunny in %s | %s | 12 5\n", stops[0], city, stops[1])
				if got := script(sdkScript, sdk, bridge, key); got != want {
					t.Errorf("the %s client printed\n%swant\n%s", sdk, got, want)
				}
			}
			if n := len(model.Requests()); n != 4 {
				t.Errorf("the provider had %d requests, want 4", n)
			}
		})
	}
}
