package bridge

import (
	"cmp"
	"context"
	"net/http"
	"strings"

	"reins/internal/model"
	"reins/internal/model/inbound"
	"reins/internal/run"
)

// allowed returns the agent's model and its fallbacks.
func (l *Lease) allowed() []*model.Model {
	m, err := l.bridge.Models.Find(l.task.Agent.Model)
	if err != nil {
		return nil
	}
	return m.Chain()
}

func (c *call) parse() (*model.Raw, *model.Model, error) {
	raw, err := model.ParseRaw(c.api, c.r.Header, c.body)
	if err != nil {
		return nil, nil, err
	}
	var aliases []string
	for _, m := range c.allowed() {
		if m.Alias == raw.Model {
			return raw, m, nil
		}
		aliases = append(aliases, m.Alias)
	}
	return nil, nil, run.Errorf(run.CodeForbidden, "this agent may not use model %.80q: use %s", raw.Model, cmp.Or(strings.Join(aliases, " or "), "none"))
}

func (c *call) complete() error {
	raw, m, err := c.parse()
	if err != nil {
		return err
	}
	if m.API() == c.api {
		err = m.Forward(c.ctx, raw, c.task.Guard, c)
	} else {
		err = c.translate(raw, m)
	}
	c.Lease.mu.Lock()
	if code := run.CodeOf(err); code == run.CodeBudgetExceeded || code == run.CodeLeak {
		c.refusal = err.Error()
	} else if err == nil {
		c.used = m.Ref()
	}
	c.Lease.mu.Unlock()
	// Other calls may be waiting for this one's charge, and no step is due that
	// would store it. If this fails, the run's end does.
	_ = c.task.Record(c.Lease.ctx, run.Step{})
	return err
}

func (c *call) translate(raw *model.Raw, m *model.Model) error {
	api := inbound.For(c.api)
	req, err := api.Parse(raw)
	if err != nil {
		return err
	}
	reply := api.Reply(raw)
	ctx, hangUp := context.WithCancel(c.ctx)
	defer hangUp()
	message, err := m.Once(ctx, req, translation{c.task.Guard, func(delta string) {
		if raw.Stream && c.events(reply.Text(delta)...) != nil {
			hangUp()
		}
	}})
	switch {
	case err != nil:
		return err
	case raw.Stream:
		_ = c.events(reply.End(message)...)
	default:
		_ = c.Whole(http.StatusOK, nil, reply.Whole(message))
	}
	return nil
}

// translation is a model.Listener.
type translation struct {
	run.ModelGate
	say func(string)
}

func (t translation) Say(delta string) { t.say(delta) }

func (translation) Notify(context.Context, run.NoticeKind, string) error { return nil }

func (c *call) countTokens() error {
	raw, m, err := c.parse()
	if err != nil {
		return err
	}
	return m.CountTokens(c.ctx, raw, c.task.Guard, c)
}

// modelList has the fields of both APIs' lists.
type modelList struct {
	Object  string       `json:"object"`
	Data    []modelEntry `json:"data"`
	HasMore bool         `json:"has_more"`
}

type modelEntry struct {
	ID      string `json:"id"`
	Object  string `json:"object"`
	Type    string `json:"type"`
	Name    string `json:"display_name"`
	OwnedBy string `json:"owned_by"`
}

func (c *call) listModels() error {
	list := modelList{Object: "list", Data: []modelEntry{}}
	for _, m := range c.allowed() {
		list.Data = append(list.Data, modelEntry{m.Alias, "model", "model", m.Alias, "reins"})
	}
	return c.json(list)
}
