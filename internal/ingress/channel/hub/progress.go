package hub

import (
	"context"
	"encoding/json"
	"errors"
	"strconv"
	"sync"
	"time"

	"reins/internal/base/wake"
	"reins/internal/core/engine"
	"reins/internal/core/run"
	"reins/internal/ingress/channel"
	"reins/internal/ingress/channel/markup"
)

// typingDelay spares the service a call for a reply that comes at once.
const typingDelay = 300 * time.Millisecond

// showProgress shows a chat that its run is being worked on: by the typing
// indicator, and under /verbose by each tool call.
func (h *Hub) showProgress(ctx context.Context, updates *engine.Subscription) {
	typists := map[string]context.CancelFunc{} // by run id
	var typing sync.WaitGroup
	defer typing.Wait()
	for err := error(nil); err == nil; {
		select {
		case <-ctx.Done():
			updates.Close()
			return
		case <-updates.Ready():
		}
		var news []*engine.Update
		news, err = updates.Take()
		for _, u := range news {
			c := h.channelNamed(u.Run.Route.Channel)
			if u.Run.Source != run.SourceChat || c.adapter == nil {
				continue
			}
			to := channel.Address{To: u.Run.Route.To, Thread: u.Run.Route.Thread}
			switch stop, working := typists[u.Run.ID], u.Run.State == run.Running || u.Event.Stream == run.StreamApproval && isApprovalDecided(u.Event); {
			case working && stop == nil && c.traits.TypingLasts > 0:
				ctx, stop := context.WithCancel(ctx)
				typists[u.Run.ID] = stop
				typing.Go(func() { c.keepTyping(ctx, to) })
			case !working && stop != nil:
				stop()
				delete(typists, u.Run.ID)
			}
			if u.Event.Stream == run.StreamTool && u.Run.Options.Verbose && u.Run.From.Owner {
				c.showToolCall(ctx, u, to)
			}
		}
		if err != nil {
			for _, stop := range typists {
				stop()
			}
			clear(typists)
			updates.Close()
		}
		if errors.Is(err, engine.ErrSlow) {
			updates, err = h.opts.Engine.Subscribe(""), nil
		}
	}
}

// isApprovalDecided reports whether an approval's event ends the wait. The run's state follows with no event of its own.
func isApprovalDecided(e run.Event) bool {
	var step run.ApprovalStep
	return json.Unmarshal(e.Data, &step) == nil && step.State != run.Pending
}

// keepTyping gives up at the first failure, which may be a rate limit that replies share.
func (c *managedChannel) keepTyping(ctx context.Context, to channel.Address) {
	for wait := typingDelay; ; wait = c.traits.TypingLasts * 4 / 5 {
		if wake.After(ctx, wait, nil) != nil {
			return
		}
		if c.snapshot().State != Connected {
			continue
		}
		if err := c.callSafely(func() error { return c.adapter.Typing(ctx, to) }); err != nil {
			c.log.Debug("the typing indicator was not set", "err", err)
			return
		}
	}
}

func (c *managedChannel) showToolCall(ctx context.Context, u *engine.Update, to channel.Address) {
	var step run.ToolStep
	if json.Unmarshal(u.Event.Data, &step) != nil || step.Phase != run.PhaseStart {
		return
	}
	if u.Run.From.InGroup { // guests read there, so the agent's own setting is not enough
		if s, err := c.hub.store.Session(ctx, u.Run.SessionKey); err != nil || s.Verbose == "" {
			return
		}
	}
	id := stableID("step", u.Run.ID, strconv.FormatInt(u.Event.Seq, 10))
	if err := c.enqueueNotice(ctx, id, to, markup.Fenced(run.OneLine(step.Name+" "+string(step.Input), 300))); err != nil {
		c.log.Debug("a tool call was not shown", "err", err)
	}
}
