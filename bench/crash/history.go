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
	backgroundTasks int // that outsiders are still on
	secrets         map[string]string
	auditHeads      []client.AuditEntry // heads of the audit log
	refusals        map[string]int      // by code, of requests that were then made again
	violations      []violation
}

// observations is a ticket's part of the history, under the same lock.
type observations struct {
	sentAt, ackedAt   int // by the history's clock
	finished          bool
	ids               []string // of the runs that it was said to be
	ends              []runEnd
	events            []eventKey
	effects           [maxSteps]int
	tokens            int      // of output, that the model has served
	priorAnswers      []int    // the ticket whose answer came last in each of its prompts, or -1
	dispatches        []string // their webhook-id
	acceptedCallbacks []string // the outputs of callbacks that were answered ok
}

// runEnd is how a run was said to have ended.
type runEnd struct {
	state        client.State
	code, output string
	at           int64
}

func (e runEnd) reason() string {
	if e.state == client.Failed {
		return cmp.Or(e.code, "failed")
	}
	return string(e.state)
}

func (e runEnd) String() string {
	return fmt.Sprintf("%s with %.40q at %s", e.reason(), e.output, time.UnixMilli(e.at).Format("15:04:05.000"))
}

// eventKey tells one stored event from another.
type eventKey struct {
	seq, at int64
	stream  client.Stream
	state   client.State // if it is the end
}

type violation struct{ check, text string }

func (h *history) locked(f func()) {
	h.mu.Lock()
	defer h.mu.Unlock()
	f()
}

func (h *history) count(n *int) (value int) {
	h.locked(func() { value = *n })
	return value
}

func (h *history) ticketCount() (n int) {
	h.locked(func() { n = len(h.tickets) })
	return n
}

// reportViolation notes a violation that needs no ledger to be seen.
func (h *history) reportViolation(check, format string, args ...any) {
	h.locked(func() { h.violations = append(h.violations, violation{check, fmt.Sprintf(format, args...)}) })
}

// ticket returns nil if there is none of that number.
func (h *history) ticket(n int) (t *ticket) {
	h.locked(func() {
		if n >= 0 && n < len(h.tickets) {
			t = h.tickets[n]
		}
	})
	return t
}

// stampOnce dates something, unless it has happened before. The caller holds the lock.
func (h *history) stampOnce(at *int) (first bool) {
	first = *at == 0
	if first {
		h.clock++
		*at = h.clock
	}
	return first
}

// recordRun notes a run as a client was shown it.
func (h *history) recordRun(t *ticket, r client.Run) {
	h.locked(func() {
		t.ids = appendUnique(t.ids, r.ID)
		if h.stampOnce(&t.ackedAt) {
			h.answered++
		}
		if r.State.Ended() {
			t.ends = appendUnique(t.ends, runEnd{r.State, cmp.Or(r.Error, &client.Error{}).Code, r.Output, r.EndedAt.UnixMilli()})
		}
	})
}

func appendUnique[T comparable](set []T, v T) []T {
	if slices.Contains(set, v) {
		return set
	}
	return append(set, v)
}
