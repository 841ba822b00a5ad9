package cluster

import (
	"bufio"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"

	"github.com/tidwall/gjson"

	"reins/client"
	"reins/internal/core/store"
	"reins/internal/testkit/expect"
	"reins/internal/testkit/reinstest"
)

// The model sends each word only when the listener on the other node has seen the one before. Text is
// stored once a second, so if it arrived only from storage, each word would be a stored event.
func TestAnotherNodesTextArrivesBeforeItIsStored(t *testing.T) {
	eachConnection(t, func(t *testing.T, db store.Options) {
		t.Parallel()
		const words = 30
		seen := make(chan struct{}, words)
		model := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Content-Type", "text/event-stream")
			for i := range words {
				_, _ = fmt.Fprintf(w, "data: {\"choices\":[{\"delta\":{\"content\":\"w%d \"}}]}\n\n", i)
				w.(http.Flusher).Flush()
				select {
				case <-seen:
				case <-r.Context().Done():
					return
				}
			}
			_, _ = fmt.Fprint(w, "data: {\"choices\":[{\"delta\":{},\"finish_reason\":\"stop\"}]}\n\ndata: [DONE]\n\n")
		}))
		t.Cleanup(model.Close)
		c := newTestClusterOn(t, db, "", "")
		c.yaml = strings.Replace(c.yaml, reinstest.ModelConfig("anthropic", c.model.URL), reinstest.ModelConfig("openai", model.URL), 1)
		a := c.startNode("a")
		rpc := c.startNode("b").Dial("")
		reinstest.Until(t, "a knows of b", func() bool { return nodeNames(t, a) == "a*b" })

		request := rpc.Send("agent", `{"message":"count","agentId":"on-a","idempotencyKey":"k"}`)
		want := ""
		for i := range words {
			want += fmt.Sprintf("w%d ", i)
			expect.Equal(t, "the text so far", rpc.Event("agent", "stream", "assistant").Get("data.text").Str, want)
			seen <- struct{}{}
		}
		expect.Contains(t, rpc.Final(request).Raw, `"status":"ok"`, strings.TrimSpace(want))
		_, stored := a.HTTP("GET", "/api/runs/k/events", "")
		if pieces := strings.Count(stored, `"stream":"assistant"`); pieces > words*2/3 {
			t.Errorf("%d words were stored in %d pieces, so they waited for storage", words, pieces)
		}
	})
}

func TestListenersWithATokenAreNotDroppedAsUnauthenticated(t *testing.T) {
	t.Parallel()
	c := newTestCluster(t, "", "")
	a := c.startNode("a")
	blocked := c.submitBlocked(a, client.RunRequest{})
	var listeners sync.WaitGroup
	for range 2100 { // at most 2,048 connections may be open that have shown no credential
		response, err := a.Open("GET", "/api/runs/"+blocked.ID+"/events", "")
		expect.OK(t, err)
		listeners.Go(func() {
			defer func() { _ = response.Body.Close() }()
			for lines := bufio.NewScanner(response.Body); lines.Scan(); {
				if gjson.Get(strings.TrimPrefix(lines.Text(), "data:"), "data.phase").Str == "end" {
					return
				}
			}
			t.Error("a stream was cut before the run's end")
		})
	}
	c.release()
	listeners.Wait()
}
