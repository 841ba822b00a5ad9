package client_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"reins/client"
)

// dropConnection, at the end of an answer, makes the server abort the connection.
const cut = "<cut>"

// scriptedServer starts a server that gives each answer in turn. It returns a client that retries,
// and a function that lists a header's values in the requests so far.
func scripted(t *testing.T, answers ...string) (*client.Client, func(header string) []string) {
	t.Parallel()
	var mu sync.Mutex
	var headers []http.Header
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		mu.Lock()
		defer mu.Unlock()
		headers = append(headers, r.Header)
		if len(headers) > len(answers) {
			http.Error(w, `{"error":{"code":"conflict","message":"asked too often"}}`, http.StatusConflict)
			return
		}
		body, broken := strings.CutSuffix(answers[len(headers)-1], cut)
		_, _ = io.WriteString(w, body)
		if broken {
			_ = http.NewResponseController(w).Flush()
			panic(http.ErrAbortHandler)
		}
	}))
	t.Cleanup(server.Close)
	return &client.Client{URL: server.URL, Patience: time.Minute}, func(name string) (values []string) {
		mu.Lock()
		defer mu.Unlock()
		for _, h := range headers {
			values = append(values, h.Get(name))
		}
		return values
	}
}

func textEvent(seq int, delta string) string {
	return fmt.Sprintf(`data: {"seq":%d,"stream":"assistant","data":{"delta":%q}}`+"\n\n", seq, delta)
}

func TestFollowGivesEachPieceOfTextOnce(t *testing.T) {
	c, sent := scripted(t,
		textEvent(0, "één ")+textEvent(0, "two ")+cut,
		textEvent(0, "één ")+textEvent(0, "two three ")+textEvent(1, "één two three four ")+textEvent(0, "five ")+`data: {"se`+cut,
		textEvent(2, "five six"))
	var text string
	for e, err := range c.Follow(t.Context(), "r", 0) {
		var piece client.Text
		if err := errors.Join(err, json.Unmarshal(e.Data, &piece)); err != nil {
			t.Fatal(err)
		}
		text += piece.Delta
	}
	if ids := sent("Last-Event-ID"); text != "één two three four five six" || !slices.Equal(ids, []string{"0", "0", "1"}) {
		t.Errorf("got %q, asking after %q", text, ids)
	}
}

func TestFollowDoesNotRetryWhatItCannotRead(t *testing.T) {
	c, sent := scripted(t, "data: not JSON\n\n")
	var last error
	for _, last = range c.Follow(t.Context(), "r", 0) {
	}
	if last == nil || errors.Is(last, client.ErrUnreachable) || len(sent("")) != 1 {
		t.Errorf("got %v after %d requests", last, len(sent("")))
	}
}

func TestSubmitIsRepeatedUnderOneKey(t *testing.T) {
	c, sent := scripted(t, `{"id`+cut, `{"id":"r"}`)
	r, err := c.Submit(t.Context(), client.RunRequest{Message: "hi"})
	if keys := sent("Idempotency-Key"); err != nil || r.ID != "r" || keys[0] == "" || keys[0] != keys[1] {
		t.Errorf("got %q, %v, with keys %q", r.ID, err, keys)
	}
}

func TestAnEditIsNotRepeated(t *testing.T) {
	c, sent := scripted(t, cut)
	if _, err := c.ResetSession(t.Context(), "s"); !errors.Is(err, client.ErrUnreachable) || len(sent("")) != 1 {
		t.Errorf("got %v after %d requests", err, len(sent("")))
	}
}

func TestRefusalKeepsItsCode(t *testing.T) {
	c, _ := scripted(t)
	_, err := c.Run(t.Context(), "r")
	if e, ok := errors.AsType[*client.Error](err); !ok || *e != (client.Error{Code: "conflict", Message: "asked too often", Status: 409}) {
		t.Errorf("got %#v", err)
	}
}

func TestWaitRefusesAnswersThatAreNoRun(t *testing.T) {
	c, sent := scripted(t, `{"status":"ok"}`)
	if _, err := c.Wait(t.Context(), "r"); err == nil || len(sent("")) != 1 {
		t.Errorf("got %v after %d requests", err, len(sent("")))
	}
}
