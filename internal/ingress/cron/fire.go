package cron

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"reins/internal/core/audience"
	"reins/internal/core/engine"
	"reins/internal/core/run"
	"reins/internal/core/session"
	"reins/internal/core/store"
)

// keptFirings is how many recent runs a schedule remembers.
const keptFirings = 20

// skipError is the reason why a firing was skipped. It does not count as a failure.
type skip string

func (s skip) Error() string { return string(s) }

// fireDue starts one run for a schedule that is due, however many firings were missed, and advances
// the schedule.
func (c *Scheduler) fire(ctx context.Context, id string) error {
	s, err := c.store.Schedule(ctx, id)
	due := s.NextAt
	now := c.now()
	if err != nil || due.IsZero() || due.After(now) || s.Open != "" {
		return err
	}
	key := id + "/" + strconv.FormatInt(due.UnixMilli(), 10)
	var r run.Run
	var refusal error = skip("it was due outside its active hours")
	if zone, err := run.Zone(s.Timezone); err != nil || within(s.Hours, now.In(zone)) {
		r, refusal = c.submit(ctx, s, key)
	}
	_, skipped := errors.AsType[skip](refusal)
	switch code := run.CodeOf(refusal); {
	case refusal == nil, skipped:
	case code == run.CodeStorage, code == run.CodeQueueFull, code == run.CodeUnavailable, code == run.CodeInternal:
		return refusal // the schedule stays due, and the loop retries
	default:
		if err := c.report(ctx, s, key, run.Public(refusal)); err != nil {
			return err
		}
	}
	_, err = c.store.UpdateSchedule(ctx, id, func(s *run.Schedule) error {
		if refusal == nil {
			record(s, r, now)
		}
		if !s.NextAt.Equal(due) { // an edit or another node has already rescheduled it
			return nil
		}
		var stuck error
		s.NextAt, stuck = next(s.Timing, now)
		switch {
		case stuck != nil:
			s.Paused = true
			s.Trouble = stuck.Error()
		case skipped:
			s.Trouble = "skipped: " + refusal.Error()
		case refusal != nil:
			s.FiredAt = now
			countFailure(s, run.Public(refusal), now)
		}
		return nil
	})
	return err
}

// Fire starts a run now, even if the schedule is paused. The time of the next firing does not
// change.
func (c *Scheduler) Fire(ctx context.Context, id string) (run.Run, error) {
	s, err := c.Get(ctx, id)
	if err != nil {
		return run.Run{}, err
	}
	if s.Open != "" {
		if open, err := c.store.Run(ctx, s.Open); err == nil && !open.State.Ended() {
			return run.Run{}, run.Errorf(run.CodeConflict, "its last firing, run %s, has not ended: wait for that, or cancel it", s.Open)
		}
		if err := c.follow(ctx, id, s.Open); err != nil {
			return run.Run{}, err
		}
	}
	// The key names the previous run, so that two concurrent calls start only one run.
	after := strconv.FormatInt(s.CreatedAt.UnixMilli(), 10)
	if len(s.Runs) > 0 {
		after = s.Runs[0]
	}
	r, err := c.submit(ctx, s, id+"/after/"+after)
	if why, skipped := errors.AsType[skip](err); skipped {
		return r, run.Errorf(run.CodeConflict, "there is nothing to do: %s", why)
	} else if err != nil {
		return r, err
	}
	_, err = c.store.UpdateSchedule(context.WithoutCancel(ctx), id, func(s *run.Schedule) error {
		record(s, r, c.now())
		return nil
	})
	return r, missing(err, id)
}

func record(s *run.Schedule, r run.Run, now time.Time) {
	if !slices.Contains(s.Runs, r.ID) {
		s.Runs = append([]string{r.ID}, s.Runs[:min(len(s.Runs), keptFirings-1)]...)
		s.Open = r.ID
		s.FiredAt = now
	}
}

// submit starts a firing's run, or returns the run that already has the idempotency key.
func (c *Scheduler) submit(ctx context.Context, s run.Schedule, key string) (r run.Run, err error) {
	identity := store.Identity{Source: run.SourceCron, Key: key}
	r, err = c.store.Earlier(ctx, identity)
	if !errors.Is(err, store.ErrNotFound) {
		return r, err
	}
	agent, err := c.opts.Agents.Get(s.Agent)
	if err != nil {
		return r, err
	}
	from := s.Creator.Sender
	if from.ID != "" {
		from, err = c.opts.Post.Standing(ctx, s.Creator.Channel, s.Agent, from)
		if err != nil {
			return r, err
		}
	}
	message := s.Message
	if s.Heartbeat {
		message, err = c.heartbeatMessage(agent.Agent.Agent, s)
		if err != nil {
			return r, err
		}
	}
	if agent.Capabilities.StaysSilent { // other agents are programs, which get the message unchanged
		const format = "[Schedule %q fires. It is %s. Reply with what the user is to read, or %s.]\n%s"
		message = fmt.Sprintf(format, s.Name, s.Local(c.now()), run.Silence, message)
	}
	chat, err := c.chatOf(ctx, s)
	if err != nil {
		return r, err
	}
	options := run.Options{Schedule: s.ID, Model: s.Model, Thinking: s.Thinking, Timeout: s.Timeout}
	made := run.Run{SessionKey: s.Creator.Session, Input: run.Input{From: from}}
	if who := audience.Of(made); s.Session == "" && who != audience.Owner { // a new session keeps the creator's audience
		options.Audience = new(string(who))
	}
	r, _, err = c.opts.Engine.Submit(ctx, engine.Request{
		Identity: identity, Agent: s.Agent, SessionKey: s.Session, Message: message, From: from, Options: options,
		Channel: string(cmp.Or(chat.Channel, session.Webchat)),
		Wish:    session.RouteRequest{To: chat.To, Account: chat.Account, Thread: chat.Thread, Deliver: chat.To != ""},
	})
	return r, err
}

// replyChat returns where a schedule's replies go: the chat that the schedule names, or else its
// session's last chat, or else the owner's chat. The route is empty if replies are not sent.
func (c *Scheduler) chatOf(ctx context.Context, s run.Schedule) (session.LastRoute, error) {
	wish := s.Chat
	switch {
	case !s.Deliver || wish.Channel == session.Webchat:
		return session.LastRoute{}, nil
	case wish.Channel != "" && wish.To != "":
		return wish, nil
	}
	own, _ := session.Parse(s.Session, s.Agent)
	// Only the owner's direct messages update a main session's last route, so that route leads to
	// the owner.
	for _, key := range []session.Key{own, session.Main(s.Agent), session.Main(session.DefaultAgent)} {
		sess, err := c.store.Session(ctx, key.String())
		if err != nil && !errors.Is(err, store.ErrNotFound) {
			return wish, err
		}
		last := sess.Last
		reachable := last.To != "" && slices.Contains(session.Deliverable, last.Channel)
		if !reachable || wish.Channel != "" && wish.Channel != last.Channel {
			continue
		}
		if wish.To == "" {
			return last, nil
		}
		wish.Channel = last.Channel
		return wish, nil
	}
	chat, _, err := c.opts.Post.Address(run.Run{}, string(wish.Channel), wish.To)
	if err != nil && wish.Channel == "" && wish.To == "" { // no owner can be reached, so the reply is not sent
		return session.LastRoute{}, nil
	}
	chat.Thread = wish.Thread
	return chat, err
}
