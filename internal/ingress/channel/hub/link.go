package hub

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"runtime/debug"
	"sync"
	"time"

	"reins/internal/base/retry"
	"reins/internal/base/wake"
	"reins/internal/core/run"
	"reins/internal/core/session"
	"reins/internal/ingress/channel"
)

const (
	// A connection that has lasted this long has its earlier failures forgotten.
	steady = 30 * time.Second
	// refusedPause spares a service that has refused the credentials. Discord
	// revokes a token that tries a thousand times in a day.
	refusedPause = 5 * time.Minute
	// lastPosts is how long letters that are due may still take when a link stops.
	lastPosts = 3 * time.Second
)

// link is one channel.
type link struct {
	hub  *Hub
	name session.Channel
	log  *slog.Logger

	// adapter is nil for a channel that is off.
	adapter channel.Adapter
	traits  channel.Traits
	rules   rules
	notes   channel.StateStore

	halt             func() // set once it has started; guarded by Hub.changing
	wakeUp, restated chan struct{}
	// orders are carried out in place of listening.
	orders  chan func(context.Context)
	breaker breaker
	echoing sync.Mutex // held while the stored echoes are changed

	mu     sync.Mutex
	status Status
	login  Login
}

func newLink(h *Hub, name session.Channel) *link {
	l := &link{hub: h, name: name, log: h.opts.Log.With("channel", name), wakeUp: make(chan struct{}, 1), restated: make(chan struct{}, 1), orders: make(chan func(context.Context))}
	l.status = Status{Name: name, State: Off, Ignored: map[string]Ignored{}}
	return l
}

func (l *link) open(config channel.Config, env channel.Env, agent func(string) (string, error)) (err error) {
	l.adapter, err = config.Open(env)
	if err != nil {
		return err
	}
	l.traits, l.notes = l.adapter.Traits(), env.State
	l.rules, err = checkRules(config.Shared(), l.traits, agent)
	if err != nil {
		return err
	}
	l.breaker.perHour = float64(l.rules.MessagesPerHour)
	_, l.status.Linkable = l.adapter.(channel.Linker)
	l.status.Label, l.status.Agent = l.traits.Label, l.rules.Agent
	l.enter(Connecting, "")
	if l.hub.opts.Offline {
		l.enter(Stopped, "the gateway is not running: start it with `reins serve`")
	}
	return nil
}

// start sets the link to its duties, unless it is at them.
func (l *link) start() {
	if l.halt != nil {
		return
	}
	life, end := context.WithCancel(context.Background())
	closing := make(chan struct{})
	var posting, duties sync.WaitGroup
	if l.adapter != nil && l.hub.store.Shared() && !l.hub.opts.Offline {
		l.enter(Connecting, "") // whatever the last leader said
		duties.Go(func() { l.shareStatus(life) })
	}
	if l.adapter != nil {
		if err := l.hub.store.NoteOwners(life, l.name, l.rules.Owner); err != nil {
			l.log.Error("a change of owner could not be stored", "err", err)
		}
		duties.Go(func() { l.connect(life) })
	}
	if !l.hub.opts.Offline {
		posting.Go(func() { l.runOutbox(life, closing) })
	}
	l.halt = sync.OnceFunc(func() {
		close(closing)
		defer time.AfterFunc(lastPosts, end).Stop()
		posting.Wait()
		end()
		duties.Wait()
	})
}

func (l *link) close() {
	if l.halt != nil {
		l.halt()
	}
}

func (l *link) errOff() error {
	return fmt.Errorf("%s is not configured: add channels.%[1]s, with its keys, to reins.yaml", l.name)
}

// absence says why nothing can be sent, if that is known.
func (s Status) absence() string {
	if s.Error == "" {
		return ""
	}
	return fmt.Sprintf("%s is not connected: %s", s.Name, s.Error)
}

// connect keeps the channel connected until ctx ends.
func (l *link) connect(ctx context.Context) {
	for failures := 0; ctx.Err() == nil; failures++ {
		var again <-chan time.Time
		if !l.hub.opts.Offline {
			order, err := l.listen(ctx)
			if order != nil {
				order(ctx)
				continue
			}
			if s := l.snapshot(); s.State == Connected && time.Since(s.Since) > steady {
				failures = 0
			}
			if ctx.Err() == nil {
				again = l.lost(err, failures)
			}
		}
		select {
		case <-ctx.Done():
		case <-again:
		case order := <-l.orders:
			order(ctx)
			failures = 0
		}
	}
}

// listen listens until that fails, or an order comes.
func (l *link) listen(ctx context.Context) (order func(context.Context), err error) {
	ctx, hangUp := context.WithCancel(ctx)
	defer hangUp()
	ended := make(chan error)
	go func() { ended <- l.shielded(func() error { return l.adapter.Listen(ctx, connection{l, ctx}) }) }()
	select {
	case err = <-ended:
	case order = <-l.orders:
		l.enter(Connecting, "")
		hangUp()
		err = <-ended
	}
	return order, err
}

// lost records why a connection ended, and returns when to make another.
func (l *link) lost(err error, failures int) <-chan time.Time {
	switch {
	case err == nil:
		l.enter(Connecting, "")
	case errors.Is(err, channel.ErrUnlinked):
		l.setAccount(channel.Account{})
		l.enter(Unlinked, fmt.Sprintf("%v: run `reins channels login %s`", err, l.name))
		return nil
	default:
		l.enter(Disconnected, err.Error())
	}
	fault, _ := errors.AsType[*channel.Fault](err)
	if fault != nil && fault.Final {
		return time.After(refusedPause)
	}
	return time.After(pause(failures, fault))
}

// pause is the wait after a failure that followed so many others: from half a
// second to a minute, or as long as the service asked for.
func pause(earlier int, fault *channel.Fault) time.Duration {
	wait := retry.Backoff{Min: 500 * time.Millisecond, Max: time.Minute}.Delay(earlier)
	if fault != nil {
		return max(wait, fault.After)
	}
	return wait
}

// shielded keeps an adapter's panic, perhaps at a malformed update, from
// taking the gateway down.
func (l *link) shielded(call func() error) (err error) {
	defer func() {
		if p := recover(); p != nil {
			l.log.Error("the adapter panicked", "panic", p, "stack", string(debug.Stack()))
			err = errors.New("the adapter failed: the gateway's log has the cause")
		}
	}()
	return call()
}

// enter changes the state, and logs news.
func (l *link) enter(state State, cause string) {
	// A cause is compared with its stored copy, which cannot hold broken UTF-8.
	cause = run.OneLine(l.hub.redact(cause), 1000)
	l.mu.Lock()
	was := l.status
	l.status.State = state
	l.status.Error = cause
	if was.State != state {
		l.status.Since = run.Now()
	}
	l.mu.Unlock()
	switch {
	case was.State == state && was.Error == cause:
		return
	case state == Connected:
		l.log.Info("connected", "account", cmp.Or(was.Account.Name, was.Account.ID))
	case state == Disconnected || state == Unlinked:
		l.log.Warn("not connected", "err", cause)
	}
	l.wake()
	wake.Up(l.restated)
}

// connection is the channel.Inbox of one call of Listen.
type connection struct {
	*link
	ctx context.Context
}

// Connected implements channel.Inbox.
func (c connection) Connected(account channel.Account) {
	if err := c.hub.persist(c.ctx, func() error { return c.handOver(c.ctx, account.ID) }); err != nil {
		c.enter(Disconnected, err.Error())
		return
	}
	c.setAccount(account)
	c.enter(Connected, "")
}

func (l *link) setAccount(account channel.Account) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.status.Account = account
}

// wake has the outbox looked at.
func (l *link) wake() { wake.Up(l.wakeUp) }
