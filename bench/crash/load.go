package crash

import (
	"context"
	"encoding/json"
	"errors"
	"math/rand/v2"
	"net/http"
	"sync"
	"time"

	"reins/client"
	"reins/internal/base/retry"
	"reins/internal/ingress/channel/channeltest"
)

// maxPlaying is how many clients there are at most.
const maxPlaying = 256

// offer sets more tickets going, and does not wait for them.
func (r *rig) offer(count int) {
	for range count {
		r.launch(func(n int) *ticket { return r.plan(n, kindOf(n)) })
	}
}

func (r *rig) launch(plan func(n int) *ticket) (t *ticket) {
	r.note(func() {
		t = plan(len(r.tickets))
		r.tickets = append(r.tickets, t)
	})
	r.tasks.Go(func() {
		r.slots <- struct{}{}
		defer func() { <-r.slots }()
		if !sleep(r.life, t.lag) {
			return
		}
		if t.kind == kindChat {
			r.say(t)
		} else if err := r.play(r.life, t); err != nil && r.life.Err() == nil {
			r.witness(checkLost, "%s: its client was told: %v", t, err)
		}
		r.note(func() {
			t.over = true
			r.ended = r.ended + 1
			if t.ackedAt == 0 {
				r.answered++
			}
		})
	})
	return t
}

// say has a person write. Telegram offers that until the gateway takes it, so it
// counts as acknowledged.
func (r *rig) say(t *ticket) {
	in := channeltest.Incoming{ID: t.n + 1, From: t.chat, Text: t.message()}
	r.note(func() {
		r.tick(&t.sentAt)
		r.telegram.Deliver(in)
		r.tick(&t.ackedAt)
		r.answered++
	})
	if t.twice && sleep(r.life, 10*t.lag) {
		r.telegram.Deliver(in)
	}
}

// play is a client that sees a ticket to its end.
func (r *rig) play(ctx context.Context, t *ticket) (err error) {
	var aside sync.WaitGroup
	var repeatErr, cancelErr error
	defer func() {
		aside.Wait()
		err = errors.Join(err, repeatErr, cancelErr)
	}()
	r.note(func() { r.tick(&t.sentAt) })
	if t.twice {
		aside.Go(func() { _, repeatErr = r.submit(ctx, t) })
	}
	accepted, err := r.submit(ctx, t)
	if err != nil {
		return err
	}
	if t.cancel {
		aside.Go(func() {
			sleep(ctx, 2*t.lag)
			_, cancelErr = r.ask(ctx, t, func() (client.Run, error) { return r.client.Cancel(ctx, accepted.ID) })
		})
	}
	if t.follow {
		if err := r.follow(ctx, t, accepted.ID); err != nil {
			return err
		}
	}
	_, err = r.ask(ctx, t, func() (client.Run, error) { return r.client.Wait(ctx, accepted.ID) })
	if err == nil && t.twice {
		_, err = r.submit(ctx, t)
	}
	return err
}

func (r *rig) submit(ctx context.Context, t *ticket) (client.Run, error) {
	return r.ask(ctx, t, func() (client.Run, error) { return r.client.Submit(ctx, t.request()) })
}

// ask insists on a request whose answer is a ticket's run, and notes that.
func (r *rig) ask(ctx context.Context, t *ticket, request func() (client.Run, error)) (client.Run, error) {
	shown, err := insist(ctx, r, request)
	if err == nil {
		r.saw(t, shown)
	}
	return shown, err
}

// follow reads a run's events across any number of connections, and decides its approvals.
func (r *rig) follow(ctx context.Context, t *ticket, id string) error {
	var last int64
	_, err := insist(ctx, r, func() (none struct{}, _ error) {
		for e, err := range r.client.Follow(ctx, id, last) {
			if err != nil {
				return none, err
			} else if e.Seq == 0 {
				continue
			}
			last = e.Seq
			r.note(func() { t.events = append(t.events, markOf(e)) })
			var step client.ApprovalStep
			if e.Stream == client.StreamApproval && json.Unmarshal(e.Data, &step) == nil && step.State == "pending" {
				if err := r.decide(ctx, t, step.ID); err != nil {
					return none, err
				}
			}
		}
		return none, nil
	})
	return err
}

func markOf(e client.Event) mark {
	m := mark{seq: e.Seq, at: e.Time.UnixMilli(), stream: e.Stream}
	var l client.Lifecycle
	if e.Stream == client.StreamLifecycle && json.Unmarshal(e.Data, &l) == nil && l.Phase == "end" {
		m.state = l.State
	}
	return m
}

func (r *rig) decide(ctx context.Context, t *ticket, id string) error {
	d := client.Decision{Decision: "approved"}
	if t.deny {
		d.Decision = "denied"
	}
	sleep(ctx, 3*t.lag)
	_, err := insist(ctx, r, func() (client.Approval, error) { return r.client.Decide(ctx, id, d) })
	if refusal, ok := errors.AsType[*client.Error](err); ok && refusal.Status == http.StatusConflict {
		return nil // an earlier try arrived after all, or the run was cancelled
	}
	return err
}

// recall comes back to what was acknowledged some faults ago: it repeats a few old
// keys, and notes the head of the audit log.
func (r *rig) recall() {
	ctx := r.life
	r.background(func() {
		for range 3 {
			t, over := r.ticket(rand.IntN(1+r.issued())), false
			r.note(func() { over = t != nil && t.over && t.kind != kindChat })
			if !over {
				continue
			}
			if _, err := r.submit(ctx, t); err != nil && ctx.Err() == nil {
				r.witness(checkKeys, "%s: a repeat of its key was told: %v", t, err)
			}
		}
		log, _ := insist(ctx, r, func() (client.AuditList, error) {
			return r.client.Audit(ctx, client.AuditQuery{Page: client.Page{Limit: 1}})
		})
		r.note(func() { r.anchors = append(r.anchors, log.Entries...) })
	})
}

// background does something that must be over before the history is judged.
func (r *rig) background(f func()) {
	r.note(func() { r.errands++ })
	r.tasks.Go(func() {
		f()
		r.note(func() { r.errands-- })
	})
}

// insist repeats a request until it is answered, or refused for good.
func insist[T any](ctx context.Context, r *rig, request func() (T, error)) (T, error) {
	for failures := 0; ; failures++ {
		wait := retry.Backoff{Min: 20 * time.Millisecond, Max: 250 * time.Millisecond}.Delay(failures)
		answer, err := request()
		refusal, refused := errors.AsType[*client.Error](err)
		switch {
		case errors.Is(err, client.ErrUnreachable):
		case refused && (refusal.Status >= 500 || refusal.Status == http.StatusTooManyRequests):
			r.note(func() { r.refusals[refusal.Code]++ })
		default:
			return answer, err
		}
		if !sleep(ctx, wait/2+rand.N(wait)) {
			return answer, err
		}
	}
}
