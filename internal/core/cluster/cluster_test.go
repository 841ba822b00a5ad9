package cluster

import (
	"bytes"
	"context"
	"io"
	"log/slog"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"testing"

	"reins/internal/core/store"
	"reins/internal/core/store/storetest"
	"reins/internal/testkit/expect"
	"reins/internal/testkit/reinstest"
)

// start returns a node, and its door for what the leader serves.
func start(t *testing.T, db store.Options, name string, serve http.HandlerFunc) (node *Node, door http.Handler, leave func()) {
	node, err := Join(t.Context(), Options{Store: storetest.Open(t, db), Name: name, DataDirID: name, SecretKey: "key", MayLead: true, Log: slog.New(slog.DiscardHandler)})
	expect.OK(t, err)
	server := &http.Server{Handler: node.OnLeader(serve)}
	node.Serve(server)
	stop := node.Start(func(context.Context) error { return nil }, func(store.Membership) {})
	leave = func() {
		stop()
		_ = server.Close()
		node.Close()
	}
	t.Cleanup(leave)
	return node, server.Handler, leave
}

func TestARequestReachesTheLeaderWhole(t *testing.T) {
	t.Parallel()
	db := storetest.Postgres(t)
	answer := func(name string) http.HandlerFunc {
		return func(w http.ResponseWriter, r *http.Request) {
			body, _ := io.ReadAll(r.Body)
			w.Header().Set("By", name+" for "+r.Host+" over "+r.Header.Get("X-Forwarded-Proto"))
			_, _ = w.Write(body)
		}
	}
	a, _, leave := start(t, db, "a", answer("a"))
	b, door, _ := start(t, db, "b", answer("b"))
	ask := func(size int) *httptest.ResponseRecorder {
		body := make([]byte, size)
		_, _ = rand.NewChaCha8([32]byte{1}).Read(body)
		w, r := httptest.NewRecorder(), httptest.NewRequest("POST", "http://example.com/x", bytes.NewReader(body))
		r.Header.Set("X-Forwarded-Proto", "https")
		door.ServeHTTP(w, r)
		expect.Equal(t, "the body came back", bytes.Equal(w.Body.Bytes(), body), w.Code == http.StatusOK)
		return w
	}
	for _, size := range []int{0, chunkBytes, maxForwardedBytes} {
		expect.Equal(t, "served by", ask(size).Header().Get("By"), "a for example.com over https")
	}
	expect.Equal(t, "a body over the limit", ask(maxForwardedBytes+1).Code, http.StatusRequestEntityTooLarge)
	for _, node := range []*Node{a, b} {
		reinstest.Until(t, "no tunnel is left", func() bool {
			node.tunnels.mu.Lock()
			defer node.tunnels.mu.Unlock()
			return len(node.tunnels.open) == 0 && node.tunnels.unread.Load() == 0
		})
	}

	leave()
	reinstest.Until(t, "the next eldest leads", b.Leads)
	expect.Equal(t, "served by", ask(1).Header().Get("By"), "b for example.com over https")
}

func TestANodeThatCouldNotWorkBesideAnotherIsRefused(t *testing.T) {
	other := store.Node{Name: "a", DataDirID: "there", KeyDigest: digest("one")}
	expect.OK(t, checkCompatible(store.Node{Name: "b", KeyDigest: digest("one")}, other, false))
	expect.Contains(t, checkCompatible(store.Node{Name: "a", KeyDigest: digest("one")}, other, false).Error(), "node.name")
	expect.Contains(t, checkCompatible(store.Node{Name: "b", KeyDigest: digest("two")}, other, false).Error(), "secret_key")
	expect.OK(t, checkCompatible(other, other, false))
	expect.Contains(t, checkCompatible(other, other, true).Error(), "copy of this data folder")
}
