package hub

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"reins/internal/base/panics"
	"reins/internal/core/run"
	"reins/internal/core/session"
	"reins/internal/core/store"
	"reins/internal/ingress/channel"
	"reins/internal/ingress/channel/markup"
)

const (
	// shortIDLength is how much of an approval id an owner must type: the end, which is random.
	shortIDLength = 8
	// maxSummaryBytes keeps an approval prompt, with its buttons, to about one chat message.
	maxSummaryBytes = 1500
)

// forwardApprovals sends each pending approval to an owner, until ctx ends.
func (h *Hub) forwardApprovals(ctx context.Context) {
	for ctx.Err() == nil {
		updates, stop := h.opts.Approvals.Watch()
		// Catch up on approvals from before the watch began. The outbox drops repeated prompts.
		var pending []run.Approval
		_ = h.persist(ctx, func() (err error) {
			pending, err = h.pendingApprovals(ctx)
			return err
		})
		for _, a := range slices.Backward(pending) {
			h.forwardApproval(ctx, a)
		}
		for a := nextApproval(ctx, updates); a != nil; a = nextApproval(ctx, updates) {
			h.forwardApproval(ctx, *a)
		}
		stop()
	}
}

// nextApproval returns nil once ctx ends, or updates is closed because its reader fell behind.
func nextApproval(ctx context.Context, updates <-chan *run.Approval) *run.Approval {
	select {
	case a := <-updates:
		return a
	case <-ctx.Done():
		return nil
	}
}

func (h *Hub) pendingApprovals(ctx context.Context) ([]run.Approval, error) {
	pending, _, err := h.opts.Approvals.List(ctx, store.ApprovalFilter{State: run.Pending}, store.Page{Limit: 1000})
	return pending, err
}

func (h *Hub) forwardApproval(ctx context.Context, a run.Approval) {
	if a.State != run.Pending || a.RunID == "" {
		return
	}
	err := h.persist(ctx, func() error {
		return panics.Catch(func() error { return h.enqueuePrompt(ctx, a) })
	})
	if err != nil && ctx.Err() == nil {
		h.opts.Log.Error("an approval could not be put to the owner", "approval", a.ID, "err", err)
	}
}

func (h *Hub) enqueuePrompt(ctx context.Context, a run.Approval) error {
	r, err := h.store.Run(ctx, a.RunID)
	if err != nil {
		return err
	}
	c, to, err := h.findApproverChat(ctx, r)
	if c == nil {
		return err
	}
	_, err = c.enqueue(ctx, stableID("approval", a.ID), to.To, run.OutboxContent{Thread: to.Thread, Text: c.approvalPrompt(a, r), Approval: a.ID}, nil)
	return err
}

// findApproverChat finds a chat that only an owner reads. It prefers the run's own chat, then the
// owner's direct chat on the run's channel, on the channel last used, or on any. The channel is nil
// if there is none.
func (h *Hub) findApproverChat(ctx context.Context, r run.Run) (*managedChannel, channel.Address, error) {
	inOwnersChat := r.From.Owner && !r.From.InGroup && r.Route.To != ""
	if c := h.channelNamed(r.Route.Channel); inOwnersChat && c != nil && c.adapter != nil {
		return c, channel.Address{To: r.Route.To, Thread: r.Route.Thread}, nil
	}
	main, err := h.store.Session(ctx, session.Main(session.DefaultAgent).String())
	if err != nil && !errors.Is(err, store.ErrNotFound) {
		return nil, channel.Address{}, err
	}
	for _, name := range append([]session.Channel{r.Route.Channel, main.Last.Channel}, session.Deliverable...) {
		if c := h.channelNamed(name); c != nil && len(c.rules.Owner) > 0 && c.snapshot().State != Unlinked {
			return c, c.directChat(c.rules.Owner[0]), nil
		}
	}
	return nil, channel.Address{}, nil
}

func (c *managedChannel) directChat(person string) channel.Address {
	return channel.Address{To: c.traits.DirectTarget(person)}
}

func (c *managedChannel) approvalPrompt(a run.Approval, r run.Run) string {
	text := "**" + markup.Escape(a.Agent) + " asks to go ahead** (" + markup.Escape(string(a.Action)) + ")"
	if r.Runner != "" {
		text += ", on runner " + markup.Escape(r.Runner)
	}
	if r.From.ID != "" && !r.From.Owner {
		text += ", for " + markup.Escape(fmt.Sprintf("%s (%s) on %s", r.From.Name, r.From.ID, r.Route.Channel))
	}
	text += "\n" + markup.Fenced(run.Head(a.Summary, maxSummaryBytes)) + "\n"
	if n := len(a.Summary) - maxSummaryBytes; n > 0 {
		text += fmt.Sprintf("**%d more bytes are not shown**: see the console before you approve.\n", n)
	}
	wait := run.Duration(a.ExpiresAt.Sub(a.CreatedAt).Round(time.Second))
	id := run.Tail(a.ID, shortIDLength)
	return text + fmt.Sprintf(c.withCommandPrefix("Answer `/approve %s` or `/deny %[1]s`. After %s it counts as denied."), id, wait)
}

func approvalButtons(approval string) []channel.Button {
	return []channel.Button{{Label: "Approve", Command: "/approve " + approval}, {Label: "Deny", Command: "/deny " + approval}}
}

// decideCommand returns the handler of /approve or /deny. The command must name its approval, so
// that a late answer cannot decide a newer one.
func decideCommand(answer run.ApprovalState) commandHandler {
	return func(c *managedChannel, ctx context.Context, in inbound, args []string) (string, error) {
		if len(args) == 0 || len(args[0]) < shortIDLength || len(args) == 2 && args[1] != "always" {
			return "Name the step with the id in its question, as in `/approve 1a2b3c4d`.", nil
		}
		id := strings.ToLower(args[0])
		if len(id) == shortIDLength {
			pending, err := c.hub.pendingApprovals(ctx)
			pending = slices.DeleteFunc(pending, func(a run.Approval) bool { return a.RunID == "" || !strings.HasSuffix(a.ID, id) })
			if len(pending) != 1 {
				return "No step with that id waits for you: it has expired, or has been decided.", err
			}
			id = pending[0].ID
		}
		a, err := c.hub.opts.Approvals.Decide(ctx, id, store.Decision{State: answer, By: string(c.name) + ":" + in.From.ID, Scope: map[bool]run.Scope{true: run.Always}[len(args) == 2]})
		switch {
		case a.Standing:
			return "Approved, now and whenever it is the very same again.", err
		case answer == run.Approved:
			return "Approved.", err
		}
		return "Denied.", err
	}
}
