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

// keptFirings is how many of its runs a schedule lists.
const keptFirings = 20

// skip is the reason why a firing is left out.
type skip string

func (s skip) Error() string { return string(s) }

// fire makes one firing of a schedule that is due, however many it has missed.
func (c *Scheduler) fire(ctx context.Context, id string) error {
	s, err := c.store.Schedule(ctx, id)
	due, now := s.NextAt, c.now()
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
		return refusal
	default:
		if err := c.report(ctx, s, key, run.Public(refusal)); err != nil {
			return err
		}
	}
	_, err = c.store.UpdateSchedule(ctx, id, func(s *run.Schedule) error {
		if refusal == nil {
			record(s, r, now)
		}
		if !s.NextAt.Equal(due) { // somebody else has moved it
			return nil
		}
		var stuck error
		s.NextAt, stuck = next(s.Timing, now)
		switch {
		case stuck != nil:
			s.Paused, s.Trouble = true, stuck.Error()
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

// Fire makes a firing now, even of a paused schedule, and leaves the next where it is.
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
	// Two who ask at once get one firing.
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
		s.Open, s.FiredAt = r.ID, now
	}
}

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
	if agent.Capabilities.StaysSilent { // a program gets its message as it was written
		message = fmt.Sprintf("[Schedule %q fires. It is %s. Reply with what the user is to read, or %s.]\n%s", s.Name, s.Local(c.now()), run.Silence, message)
	}
	chat, err := c.chatOf(ctx, s)
	if err != nil {
		return r, err
	}
	options := run.Options{Schedule: s.ID, Model: s.Model, Thinking: s.Thinking, Timeout: s.Timeout}
	made := run.Run{SessionKey: s.Creator.Session, Input: run.Input{From: from}}
	if who := audience.Of(made); s.Session == "" && who != audience.Owner { // it has a new session, but the same readers
		options.Audience = new(string(who))
	}
	r, _, err = c.opts.Engine.Submit(ctx, engine.Request{
		Identity: identity, Agent: s.Agent, SessionKey: s.Session, Message: message, From: from, Options: options,
		Channel: string(cmp.Or(chat.Channel, session.Webchat)), Wish: session.RouteRequest{To: chat.To, Account: chat.Account, Thread: chat.Thread, Deliver: chat.To != ""},
	})
	return r, err
}

// chatOf returns where a schedule's replies go, if anywhere: to the chat that it
// names, or else to its session's, or else to the owner.
func (c *Scheduler) chatOf(ctx context.Context, s run.Schedule) (session.LastRoute, error) {
	wish := s.Chat
	switch {
	case !s.Deliver || wish.Channel == session.Webchat:
		return session.LastRoute{}, nil
	case wish.Channel != "" && wish.To != "":
		return wish, nil
	}
	own, _ := session.Parse(s.Session, s.Agent)
	// Only an owner's direct messages move the route of a main session.
	for _, key := range []session.Key{own, session.Main(s.Agent), session.Main(session.DefaultAgent)} {
		sess, err := c.store.Session(ctx, key.String())
		switch last := sess.Last; {
		case err != nil && !errors.Is(err, store.ErrNotFound):
			return wish, err
		case last.To == "" || !slices.Contains(session.Deliverable, last.Channel) || wish.Channel != "" && wish.Channel != last.Channel:
		case wish.To == "":
			return last, nil
		default:
			wish.Channel = last.Channel
			return wish, nil
		}
	}
	chat, _, err := c.opts.Post.Address(run.Run{}, string(wish.Channel), wish.To)
	if err != nil && wish.Channel == "" && wish.To == "" { // there is no owner to be reached
		return session.LastRoute{}, nil
	}
	chat.Thread = wish.Thread
	return chat, err
}
