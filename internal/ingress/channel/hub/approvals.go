package hub

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"reins/internal/core/run"
	"reins/internal/core/session"
	"reins/internal/core/store"
	"reins/internal/ingress/channel"
	"reins/internal/ingress/channel/markup"
)

const (
	// shortID is how much of an approval's id is shown, and must be typed: the end, which is random.
	shortID = 8
	// maxShownBytes keeps a question, with its buttons, to about one message.
	maxShownBytes = 1500
)

// askOwners puts each approval that a run asks for to an owner.
func (h *Hub) askOwners(ctx context.Context) {
	for ctx.Err() == nil {
		news, stop := h.opts.Approvals.Watch()
		// Those from before the watch began. None is asked twice.
		var pending []run.Approval
		_ = h.persist(ctx, func() (err error) {
			pending, err = h.pendingApprovals(ctx)
			return err
		})
		for _, a := range slices.Backward(pending) {
			h.ask(ctx, a)
		}
		for open := true; open; {
			select {
			case a := <-news:
				open = a != nil
				if open {
					h.ask(ctx, *a)
				}
			case <-ctx.Done():
				open = false
			}
		}
		stop()
	}
}

func (h *Hub) pendingApprovals(ctx context.Context) ([]run.Approval, error) {
	pending, _, err := h.opts.Approvals.List(ctx, store.ApprovalFilter{State: run.Pending}, store.Page{Limit: 1000})
	return pending, err
}

func (h *Hub) ask(ctx context.Context, a run.Approval) {
	if a.State != run.Pending || a.RunID == "" {
		return
	}
	err := h.persist(ctx, func() error {
		r, err := h.store.Run(ctx, a.RunID)
		if err != nil {
			return err
		}
		l, to, err := h.approver(ctx, r)
		if l == nil {
			return err
		}
		_, err = l.post(ctx, letterID("approval", a.ID), to.To, run.Contents{Thread: to.Thread, Text: l.question(a, r), Approval: a.ID}, nil)
		return err
	})
	if err != nil && ctx.Err() == nil {
		h.opts.Log.Error("an approval could not be put to the owner", "approval", a.ID, "err", err)
	}
}

// approver finds a chat that only an owner reads: the run's own if it is one, or
// else the owner's on the run's channel, on the one last used, or on any.
func (h *Hub) approver(ctx context.Context, r run.Run) (*link, channel.Address, error) {
	if l := h.at(r.Route.Channel); r.From.Owner && !r.From.InGroup && l != nil && l.adapter != nil && r.Route.To != "" {
		return l, channel.Address{To: r.Route.To, Thread: r.Route.Thread}, nil
	}
	main, err := h.store.Session(ctx, session.Main(session.DefaultAgent).String())
	if err != nil && !errors.Is(err, store.ErrNotFound) {
		return nil, channel.Address{}, err
	}
	for _, name := range append([]session.Channel{r.Route.Channel, main.Last.Channel}, session.Deliverable...) {
		if l := h.at(name); l != nil && len(l.rules.Owner) > 0 && l.snapshot().State != Unlinked {
			return l, l.direct(l.rules.Owner[0]), nil
		}
	}
	return nil, channel.Address{}, nil
}

func (l *link) direct(person string) channel.Address {
	return channel.Address{To: l.traits.Direct(person)}
}

func (l *link) question(a run.Approval, r run.Run) string {
	text := "**" + markup.Literal(a.Agent) + " asks to go ahead** (" + markup.Literal(string(a.Action)) + ")"
	if r.Runner != "" {
		text += ", on runner " + markup.Literal(r.Runner)
	}
	if r.From.ID != "" && !r.From.Owner {
		text += ", for " + markup.Literal(fmt.Sprintf("%s (%s) on %s", r.From.Name, r.From.ID, r.Route.Channel))
	}
	text += "\n" + markup.Fenced(run.Head(a.Summary, maxShownBytes)) + "\n"
	if n := len(a.Summary) - maxShownBytes; n > 0 {
		text += fmt.Sprintf("**%d more bytes are not shown**: see the console before you approve.\n", n)
	}
	wait := run.Duration(a.ExpiresAt.Sub(a.CreatedAt).Round(time.Second))
	return text + fmt.Sprintf(l.spell("Answer `/approve %s` or `/deny %[1]s`. After %s it counts as denied."), run.Tail(a.ID, shortID), wait)
}

func buttons(approval string) []channel.Button {
	return []channel.Button{{Label: "Approve", Command: "/approve " + approval}, {Label: "Deny", Command: "/deny " + approval}}
}

// decide makes the command that gives an answer. It must name its approval, so
// that a late answer cannot meet another question.
func decide(answer run.ApprovalState) func(*link, context.Context, turn, []string) (string, error) {
	return func(l *link, ctx context.Context, t turn, args []string) (string, error) {
		if len(args) == 0 || len(args[0]) < shortID || len(args) == 2 && args[1] != "always" {
			return "Name the step with the id in its question, as in `/approve 1a2b3c4d`.", nil
		}
		id := strings.ToLower(args[0])
		if len(id) == shortID {
			pending, err := l.hub.pendingApprovals(ctx)
			pending = slices.DeleteFunc(pending, func(a run.Approval) bool { return a.RunID == "" || !strings.HasSuffix(a.ID, id) })
			if len(pending) != 1 {
				return "No step with that id waits for you: it has expired, or has been decided.", err
			}
			id = pending[0].ID
		}
		a, err := l.hub.opts.Approvals.Decide(ctx, id, store.Decision{State: answer, By: string(l.name) + ":" + t.From.ID, Stand: len(args) == 2})
		switch {
		case a.Standing:
			return "Approved, now and whenever it is the very same again.", err
		case answer == run.Approved:
			return "Approved.", err
		}
		return "Denied.", err
	}
}
