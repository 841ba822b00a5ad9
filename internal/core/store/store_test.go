package store_test

import (
	"errors"
	"strings"
	"testing"

	"go.uber.org/goleak"

	"reins/internal/core/run"
	"reins/internal/core/session"
	"reins/internal/core/store"
	"reins/internal/core/store/storetest"
	"reins/internal/testkit/expect"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// ledger is a store, with shorthand for the steps of a run's life.
type ledger struct {
	*store.Store
	t    *testing.T
	opts store.Options
}

func open(t *testing.T, opts store.Options) ledger { return ledger{storetest.Open(t, opts), t, opts} }

func each(t *testing.T, test func(*testing.T, ledger)) {
	storetest.Each(t, func(t *testing.T, opts store.Options) { test(t, open(t, opts)) })
}

func (l ledger) reopen() ledger {
	expect.OK(l.t, l.Close())
	return open(l.t, l.opts)
}

func is(t *testing.T, err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Fatalf("got %v, want %v", err, want)
	}
}

func refused(t *testing.T, err error, code run.Code, words string) {
	t.Helper()
	if run.CodeOf(err) != code || !strings.Contains(run.PublicError(err).Message, words) {
		t.Fatalf("got %s: %v; want %s: …%s…", run.CodeOf(err), err, code, words)
	}
}

func blank(key string) run.Session { return run.NewSession(expect.Must(session.Parse(key, ""))) }

func acceptance(key, message string) store.Acceptance {
	id := run.NewID()
	return store.Acceptance{Identity: store.Identity{Source: run.SourceREST}, Session: blank(key), Build: func(s run.Session) (run.Run, error) {
		return run.Run{
			ID: id, Source: run.SourceREST, Agent: s.Agent, SessionKey: s.Key, SessionID: s.ID,
			State: run.Queued, Input: run.Input{Message: message}, CreatedAt: run.Now(),
		}, nil
	}}
}

func (l ledger) accept(key, message string) run.Run {
	l.t.Helper()
	r, _, err := l.Accept(l.t.Context(), acceptance(key, message))
	expect.OK(l.t, err)
	return r
}

// claim requires the runs that room admits to have the given messages.
func (l ledger) claim(capacity store.Capacity, want ...string) []*store.Claim {
	l.t.Helper()
	claims := expect.Must(l.Claim(l.t.Context(), capacity))
	var got []string
	for _, c := range claims {
		got = append(got, c.Run.Message)
	}
	expect.Same(l.t, got, want)
	return claims
}

var plenty = store.Capacity{Total: 1000}

func (l ledger) start(key, message string) *store.Claim {
	l.t.Helper()
	l.accept(key, message)
	return l.claim(plenty, message)[0]
}

func (l ledger) finish(c *store.Claim) store.Ending {
	r := c.Run
	r.State = run.Succeeded
	return expect.Must(l.Finish(l.t.Context(), c, store.Ending{Run: r}))
}

func notice(text string) store.Progress {
	return store.Progress{Step: run.NoticeStep(run.NoticeWarning, text), State: run.Running}
}

func (l ledger) count(table string) (n int) {
	l.t.Helper()
	expect.OK(l.t, storetest.SQL(l.t, l.opts).QueryRow(`SELECT count(*) FROM `+table).Scan(&n))
	return n
}
