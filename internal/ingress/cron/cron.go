// Package cron is the door by which time puts runs in.
//
// A firing is an ordinary run, whose idempotency key is its schedule's id and due time.
// It is submitted first, and the schedule is advanced after. Whoever finds a schedule
// still due, after a crash or beside another leader, therefore finds the same run.
package cron

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"strings"
	"sync"
	"time"

	"reins/internal/core/engine"
	"reins/internal/core/registry"
	"reins/internal/core/run"
	"reins/internal/core/session"
	"reins/internal/core/store"
	"reins/internal/host/workspace"
	"reins/internal/model"
)

// Post is the chat channels.
type Post interface {
	// Address checks a chat. With no recipient, it gives the channel's owner.
	Address(r run.Run, channel, to string) (chat session.LastRoute, own bool, err error)
	// Standing returns a sender with the rights that they have now, if any.
	Standing(ctx context.Context, channel session.Channel, agent string, was run.Sender) (run.Sender, error)
	// Tell sends once for each key.
	Tell(ctx context.Context, key string, chat session.LastRoute, text string) (run.OutboxMessage, error)
}

// Options are the parts that a Clock works with.
type Options struct {
	Store  *store.Store
	Engine *engine.Engine
	Agents *registry.Registry
	Models *model.Catalog
	Roots  workspace.Roots
	Post   Post
	Log    *slog.Logger
}

// Scheduler keeps schedules on every node, and fires them where it runs.
type Scheduler struct {
	opts   Options
	store  *store.Store
	now    func() time.Time
	wakeUp chan struct{}

	mu       sync.Mutex
	watchers map[chan Event]bool
}

// New makes a Clock.
func New(opts Options) *Scheduler {
	c := &Scheduler{opts: opts, store: opts.Store, now: run.Now, wakeUp: make(chan struct{}, 1), watchers: map[chan Event]bool{}}
	c.store.WatchSchedules(c.changed)
	return c
}

// Zone names the time zone of an agent's schedules that name none.
func (c *Scheduler) Zone(agent string) string {
	a, _ := c.opts.Agents.Get(agentID(agent))
	return cmp.Or(a.Timezone, hostZone())
}

func agentID(name string) string {
	return cmp.Or(strings.ToLower(strings.TrimSpace(name)), session.DefaultAgent)
}

// Get returns a schedule.
func (c *Scheduler) Get(ctx context.Context, id string) (run.Schedule, error) {
	s, err := c.store.Schedule(ctx, id)
	return s, missing(err, id)
}

func missing(err error, id string) error {
	if errors.Is(err, store.ErrNotFound) {
		return run.Errorf(run.CodeNotFound, "there is no schedule %.140q: `reins cron list` shows those there are", id)
	}
	return err
}

// List returns an agent's schedules, or else all, oldest first.
func (c *Scheduler) List(ctx context.Context, agent string) ([]run.Schedule, error) {
	return c.store.Schedules(ctx, agent)
}

// Draft returns a new schedule as Add would store it, or Add's refusal.
func (c *Scheduler) Draft(s run.Schedule) (run.Schedule, error) {
	s.Timezone = cmp.Or(s.Timezone, c.Zone(s.Agent))
	s, err := Prepare(s, c.now())
	if err != nil {
		return s, err
	}
	return s, c.link(&s, run.Schedule{})
}

// Add stores a new schedule.
func (c *Scheduler) Add(ctx context.Context, s run.Schedule) (run.Schedule, error) {
	s, err := c.Draft(s)
	if err == nil {
		s, _, err = c.store.PutSchedule(ctx, s)
	}
	return s, err
}

// link checks the agent, model and chat that a schedule names, where they differ from
// what it named before. One that names something that has gone can thus still be paused.
func (c *Scheduler) link(s *run.Schedule, was run.Schedule) error {
	agent, err := c.opts.Agents.Get(s.Agent)
	if err != nil && s.Agent != was.Agent {
		return invalid("%v", err)
	}
	if s.Model != was.Model && s.Model != "" && agent.Capabilities.NeedsModel {
		if _, err := c.opts.Models.Find(s.Model); err != nil {
			return invalid("%v", err)
		}
	}
	if !s.Deliver || was.Deliver && s.Chat == was.Chat || s.Chat.Channel == session.Webchat || string(s.Chat.Channel)+s.Chat.To == "" {
		return nil
	}
	chat, _, err := c.opts.Post.Address(run.Run{}, string(s.Chat.Channel), s.Chat.To)
	s.Chat.Channel = chat.Channel
	return err
}

// Revise returns what Update would make of a schedule, or Update's refusal.
func (c *Scheduler) Revise(was run.Schedule, change func(*run.Schedule) error) (run.Schedule, error) {
	s, now := was, c.now()
	if err := change(&s); err != nil {
		return was, err
	}
	if s.Every == was.Every {
		s.Anchor = cmp.Or(s.Anchor, was.Anchor)
	}
	if err := complete(&s, now); err != nil {
		return was, err
	}
	but := s
	but.Paused = was.Paused
	if was.Heartbeat && !same(but, was) {
		return was, errHeartbeat(was)
	}
	if s.Chat != was.Chat {
		s.Creator.Session = "" // it is no longer that chat's, and has none of its memory
	}
	if was.Paused && !s.Paused {
		s.Failures, s.Trouble = 0, ""
	}
	if s.Paused != was.Paused || !same(s.Timing, was.Timing) {
		if err := wind(&s, now); err != nil {
			return was, err
		}
	}
	s.UpdatedAt = now.UTC()
	return s, c.link(&s, was)
}

// same compares two values as they are stored.
func same[T any](a, b T) bool { return string(run.JSON(a)) == string(run.JSON(b)) }

// Update stores what change makes of a schedule. change may be called twice, and must not block.
func (c *Scheduler) Update(ctx context.Context, id string, change func(*run.Schedule) error) (run.Schedule, error) {
	s, err := c.store.UpdateSchedule(ctx, id, func(s *run.Schedule) (err error) {
		*s, err = c.Revise(*s, change)
		return err
	})
	return s, missing(err, id)
}

// Remove deletes a schedule. A firing that is under way goes on.
func (c *Scheduler) Remove(ctx context.Context, id string) error {
	s, err := c.Get(ctx, id)
	if err != nil {
		return err
	} else if s.Heartbeat {
		return errHeartbeat(s)
	}
	return c.store.DeleteSchedule(ctx, id)
}

// Firings returns a schedule's latest runs, newest first, but for those that retention has removed.
func (c *Scheduler) Firings(ctx context.Context, id string) ([]run.Run, error) {
	s, err := c.Get(ctx, id)
	var runs []run.Run
	for _, id := range s.Runs {
		if r, err := c.store.Run(ctx, id); err == nil {
			runs = append(runs, r)
		} else if !errors.Is(err, store.ErrNotFound) {
			return nil, err
		}
	}
	return runs, err
}
