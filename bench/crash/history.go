package crash

import (
	"cmp"
	"fmt"
	"slices"
	"sync"
	"time"

	"reins/client"
)

// history is all that outsiders have seen: clients, the model, the server that
// tools call, and webhook agents. The fake Telegram keeps its own.
type history struct {
	began time.Time

	mu      sync.Mutex
	tickets []*ticket
	// clock orders what clients have sent and been told.
	clock           int
	answered, ended int // tickets
	errands         int // that outsiders are still on
	secrets         map[string]string
	anchors         []client.AuditEntry // heads of the audit log
	refusals        map[string]int      // by code, of requests that were then made again
	witnessed       []violation
}

// sightings is a ticket's part of the history, under the same lock.
type sightings struct {
	sentAt, ackedAt int // by the history's clock
	over            bool
	ids             []string // of the runs that it was said to be
	ends            []end
	events          []mark
	effects         [maxSteps]int
	tokens          int      // of output, that the model has served
	priors          []int    // the ticket whose answer came last in each of its prompts, or -1
	dispatches      []string // their webhook-id
	accepted        []string // the outputs of callbacks that were answered ok
}

// end is how a run was said to have ended.
type end struct {
	state        client.State
	code, output string
	at           int64
}

func (e end) how() string {
	if e.state == client.Failed {
		return cmp.Or(e.code, "failed")
	}
	return string(e.state)
}

func (e end) String() string {
	return fmt.Sprintf("%s with %.40q at %s", e.how(), e.output, time.UnixMilli(e.at).Format("15:04:05.000"))
}

// mark tells one stored event from another.
type mark struct {
	seq, at int64
	stream  client.Stream
	state   client.State // if it is the end
}

type violation struct{ check, text string }

func (h *history) note(f func()) {
	h.mu.Lock()
	defer h.mu.Unlock()
	f()
}

func (h *history) count(n *int) (value int) {
	h.note(func() { value = *n })
	return value
}

func (h *history) issued() (n int) {
	h.note(func() { n = len(h.tickets) })
	return n
}

// witness notes a violation that needs no ledger to be seen.
func (h *history) witness(check, format string, args ...any) {
	h.note(func() { h.witnessed = append(h.witnessed, violation{check, fmt.Sprintf(format, args...)}) })
}

// ticket returns nil if there is none of that number.
func (h *history) ticket(n int) (t *ticket) {
	h.note(func() {
		if n >= 0 && n < len(h.tickets) {
			t = h.tickets[n]
		}
	})
	return t
}

// tick dates something, unless it has happened before. The caller holds the lock.
func (h *history) tick(at *int) (first bool) {
	first = *at == 0
	if first {
		h.clock++
		*at = h.clock
	}
	return first
}

// saw notes a run as a client was shown it.
func (h *history) saw(t *ticket, r client.Run) {
	h.note(func() {
		t.ids = including(t.ids, r.ID)
		if h.tick(&t.ackedAt) {
			h.answered++
		}
		if r.State.Ended() {
			t.ends = including(t.ends, end{r.State, cmp.Or(r.Error, &client.Error{}).Code, r.Output, r.EndedAt.UnixMilli()})
		}
	})
}

func including[T comparable](set []T, v T) []T {
	if slices.Contains(set, v) {
		return set
	}
	return append(set, v)
}
