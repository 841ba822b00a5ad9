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

// typingAfter spares the service a call for a reply that comes at once.
const typingAfter = 300 * time.Millisecond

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
			l := h.at(u.Run.Route.Channel)
			if u.Run.Source != run.SourceChat || l.adapter == nil {
				continue
			}
			to := channel.Address{To: u.Run.Route.To, Thread: u.Run.Route.Thread}
			switch stop, working := typists[u.Run.ID], u.Run.State == run.Running || u.Event.Stream == run.StreamApproval && decided(u.Event); {
			case working && stop == nil && l.traits.TypingLasts > 0:
				ctx, stop := context.WithCancel(ctx)
				typists[u.Run.ID] = stop
				typing.Go(func() { l.keepTyping(ctx, to) })
			case !working && stop != nil:
				stop()
				delete(typists, u.Run.ID)
			}
			if u.Event.Stream == run.StreamTool && u.Run.Options.Verbose && u.Run.From.Owner {
				l.showCall(ctx, u, to)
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

// decided reports whether an approval's event ends the wait. The run's state follows with no event of its own.
func decided(e run.Event) bool {
	var step run.ApprovalStep
	return json.Unmarshal(e.Data, &step) == nil && step.State != run.Pending
}

// keepTyping gives up at the first failure, which may be a rate limit that replies share.
func (l *link) keepTyping(ctx context.Context, to channel.Address) {
	for wait := typingAfter; ; wait = l.traits.TypingLasts * 4 / 5 {
		if wake.After(ctx, wait, nil) != nil {
			return
		}
		if l.snapshot().State != Connected {
			continue
		}
		if err := l.shielded(func() error { return l.adapter.Typing(ctx, to) }); err != nil {
			l.log.Debug("the typing indicator was not set", "err", err)
			return
		}
	}
}

func (l *link) showCall(ctx context.Context, u *engine.Update, to channel.Address) {
	var step run.ToolStep
	if json.Unmarshal(u.Event.Data, &step) != nil || step.Phase != run.PhaseStart {
		return
	}
	if u.Run.From.InGroup { // guests read there, so the agent's own setting is not enough
		if s, err := l.hub.store.Session(ctx, u.Run.SessionKey); err != nil || s.Verbose == "" {
			return
		}
	}
	id := letterID("step", u.Run.ID, strconv.FormatInt(u.Event.Seq, 10))
	if err := l.say(ctx, id, to, markup.Fenced(run.OneLine(step.Name+" "+string(step.Input), 300))); err != nil {
		l.log.Debug("a tool call was not shown", "err", err)
	}
}
