// Package hub is the chat door, and the way back out. It holds all that is the
// same for every service, so that an adapter only translates.
//
// Each channel is a link, with two duties that depend on no other channel: to
// stay connected (link.go), and to work through its part of the outbox
// (outbox.go). What comes in is judged (access.go), and then either obeyed
// (commands.go) or made a run (inbox.go), before the service hears that it
// arrived. Everything that goes out is a letter in the outbox first.
package hub

import (
	"context"
	"log/slog"
	"maps"
	"net/http"
	"path/filepath"
	"reflect"
	"sync"
	"sync/atomic"

	"reins/internal/core/engine"
	"reins/internal/core/run"
	"reins/internal/core/session"
	"reins/internal/core/store"
	"reins/internal/guard/approval"
	"reins/internal/guard/leak"
	"reins/internal/ingress/channel"
	"reins/internal/model"
)

// Options configure a Hub.
type Options struct {
	Engine    *engine.Engine
	Store     *store.Store
	Models    *model.Catalog
	Approvals *approval.Service
	Scanner   *leak.Scanner
	Dir       string // holds a folder for each channel that needs one
	UserAgent string
	Log       *slog.Logger
	// Offline has it connect to nothing and send nothing. It is for a gateway that
	// lives for one command.
	Offline bool
}

// Settings are what can change while a Hub runs.
type Settings struct {
	// Configs has the channels that are on.
	Configs map[session.Channel]channel.Config
	// Agent returns an agent's id, if there is such a one.
	Agent func(name string) (string, error)
	// Fetch gets the files that a caller of Send names by URL.
	Fetch *http.Client
}

// Hub runs the channels.
type Hub struct {
	opts    Options
	store   *store.Store
	current atomic.Pointer[channelSet]

	// lifecycleMu is held while links are started, stopped or replaced.
	lifecycleMu  sync.Mutex
	leading      bool
	stopWatchers func() // set while the hub follows runs and approvals

	mu          sync.Mutex
	outboxSaved chan struct{} // closed when a letter is saved
}

type channelSet struct {
	Settings
	channels map[session.Channel]*managedChannel // every channel, on or not
}

// New makes a hub with no channel on.
func New(opts Options) *Hub {
	h := &Hub{opts: opts, store: opts.Store, outboxSaved: make(chan struct{})}
	off := &channelSet{channels: map[session.Channel]*managedChannel{}}
	for _, name := range session.Deliverable {
		off.channels[name] = newManagedChannel(h, name)
	}
	h.current.Store(off)
	if h.store.Shared() {
		h.store.Watch(store.ChangedOutbox, h.onOutboxChanged)
		h.store.Watch(store.ChangedChannel, h.onStatusChanged)
	}
	return h
}

func (h *Hub) channelNamed(name session.Channel) *managedChannel {
	return h.current.Load().channels[name]
}

// Prepare checks settings, with a run.FieldError, and returns the function that puts
// them to use. A channel whose own are as they were is left as it is.
func (h *Hub) Prepare(settings Settings) (apply func(), err error) {
	previous := h.current.Load()
	next := &channelSet{Settings: settings, channels: maps.Clone(previous.channels)}
	for _, name := range session.Deliverable {
		c, config := newManagedChannel(h, name), settings.Configs[name]
		if config != nil {
			env := channel.Env{HTTP: channel.NewHTTPClient(h.opts.UserAgent), State: stateStore{h, name}, Dir: filepath.Join(h.opts.Dir, string(name)), Log: c.log}
			if err := c.open(config, env, settings.Agent); err != nil {
				return nil, run.Within(string(name), err)
			}
		}
		if !reflect.DeepEqual(config, previous.Configs[name]) {
			next.channels[name] = c
		}
	}
	return func() {
		h.lifecycleMu.Lock()
		defer h.lifecycleMu.Unlock()
		for name, c := range previous.channels {
			if next.channels[name] != c {
				c.close()
			}
		}
		h.current.Store(next)
		h.start()
	}, nil
}

// Lead sets the channels to work on this node. It comes before the engine runs, where
// it can, so as to miss no news of a run.
func (h *Hub) Lead() {
	h.lifecycleMu.Lock()
	defer h.lifecycleMu.Unlock()
	h.leading = true
	h.start()
}

// start starts whatever should be running, and is not. The caller holds h.changing.
func (h *Hub) start() {
	if !h.leading {
		if h.store.Shared() {
			_ = h.loadStatuses(context.Background()) // they come again when they change
		}
		return
	}
	for _, c := range h.current.Load().channels {
		c.start()
	}
	if h.Any() && !h.opts.Offline && h.stopWatchers == nil {
		ctx, cancel := context.WithCancel(context.Background())
		var watchers sync.WaitGroup
		updates := h.opts.Engine.Subscribe("")
		watchers.Go(func() { h.showProgress(ctx, updates) })
		watchers.Go(func() { h.forwardApprovals(ctx) })
		h.stopWatchers = func() {
			cancel()
			watchers.Wait()
		}
	}
}

// Stop comes after the engine has stopped, so that the last replies get out.
func (h *Hub) Stop() {
	h.lifecycleMu.Lock()
	defer h.lifecycleMu.Unlock()
	h.leading = false
	var stopping sync.WaitGroup
	for _, c := range h.current.Load().channels {
		stopping.Go(c.close)
	}
	stopping.Wait()
	if h.stopWatchers != nil {
		h.stopWatchers()
	}
}

// RunEnded has a run's reply sent. It does not block.
func (h *Hub) RunEnded(r run.Run) {
	if r.Delivery != nil && r.Delivery.State == session.DeliveryPending {
		h.channelNamed(r.Route.Channel).wakeOutbox()
	}
}

// Serve hands a request for /channels/<name> to the adapter that takes them.
func (h *Hub) Serve(name string, w http.ResponseWriter, r *http.Request) {
	if c := h.channelNamed(session.Channel(name)); c != nil {
		if handler, ok := c.adapter.(http.Handler); ok {
			handler.ServeHTTP(w, r)
			return
		}
	}
	http.Error(w, "no channel that takes requests is configured under this name", http.StatusNotFound)
}

// findEnabled returns a channel that is on, by any spelling of its name.
func (h *Hub) findEnabled(name string) (*managedChannel, error) {
	parsed, _ := session.ParseChannel(name)
	switch c := h.channelNamed(parsed); {
	case c == nil:
		return nil, run.Errorf(run.CodeInvalid, "unsupported channel: %.40s (use %s)", name, run.Choices(session.Deliverable))
	case c.adapter == nil:
		return nil, run.Errorf(run.CodeInvalid, "unsupported channel: %v", c.errNotConfigured())
	default:
		return c, nil
	}
}

// redact is the leak check on what goes to a chat, or into a status.
func (h *Hub) redact(text string) string {
	text, _ = h.opts.Scanner.Redact(text)
	return text
}

// persist is for a write that must not be lost to a passing fault of the store.
func (h *Hub) persist(ctx context.Context, write func() error) error {
	return h.opts.Engine.Persist(ctx, write)
}

// stateStore implements channel.StateStore.
type stateStore struct {
	hub     *Hub
	channel session.Channel
}

func (s stateStore) Get(ctx context.Context, name string) (string, error) {
	return s.hub.store.ChannelNote(ctx, s.channel, name)
}

func (s stateStore) Set(ctx context.Context, name, value string) error {
	return s.hub.store.SetChannelNote(ctx, s.channel, name, value)
}
