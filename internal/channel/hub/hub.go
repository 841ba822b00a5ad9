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
	"net/http"
	"path/filepath"
	"sync"
	"time"

	"reins/internal/channel"
	"reins/internal/engine"
	"reins/internal/guard/approval"
	"reins/internal/guard/leak"
	"reins/internal/model"
	"reins/internal/roster"
	"reins/internal/run"
	"reins/internal/session"
	"reins/internal/store"
)

// lastPosts is how long letters that are due may still take when the hub stops.
const lastPosts = 3 * time.Second

// Options configure a Hub.
type Options struct {
	// Configs has the channels that are on.
	Configs   map[session.Channel]channel.Config
	Engine    *engine.Engine
	Store     *store.Store
	Agents    *roster.Roster
	Models    *model.Catalog
	Approvals *approval.Desk
	Scanner   *leak.Scanner
	// Fetch gets the files that a caller of Send names by URL.
	Fetch     *http.Client
	Dir       string // holds a folder for each channel that needs one
	UserAgent string
	Log       *slog.Logger
	// Offline has it connect to nothing and send nothing. It is for a gateway that
	// lives for one command.
	Offline bool
}

// Hub runs the channels.
type Hub struct {
	opts  Options
	store *store.Store
	links map[session.Channel]*link // every channel, on or not

	mu      sync.Mutex
	changed chan struct{} // closed when a letter is saved
}

// New checks each channel's settings, with a run.FieldError.
func New(opts Options) (*Hub, error) {
	h := &Hub{opts: opts, store: opts.Store, links: map[session.Channel]*link{}, changed: make(chan struct{})}
	for _, name := range session.Deliverable {
		l := newLink(h, name)
		if h.links[name] = l; opts.Configs[name] == nil {
			continue
		}
		env := channel.Env{HTTP: channel.NewHTTPClient(opts.UserAgent), Notes: notes{h, name}, Dir: filepath.Join(opts.Dir, string(name)), Log: l.log}
		if err := l.open(opts.Configs[name], env); err != nil {
			return nil, run.Within(string(name), err)
		}
	}
	return h, nil
}

// Start sets the channels to work. It comes before the engine runs, so as to
// miss no news of a run, and stop comes after, so that the last replies get out.
func (h *Hub) Start() (stop func()) {
	life, end := context.WithCancel(context.Background())
	closing := make(chan struct{})
	var posting, duties sync.WaitGroup
	for _, l := range h.links {
		if l.adapter != nil {
			duties.Go(func() { l.connect(life) })
		}
		if !h.opts.Offline {
			posting.Go(func() { l.deliver(life, closing) })
		}
	}
	if len(h.opts.Configs) > 0 && !h.opts.Offline {
		updates := h.opts.Engine.Subscribe("")
		duties.Go(func() { h.showProgress(life, updates) })
		duties.Go(func() { h.askOwners(life) })
	}
	return func() {
		close(closing)
		defer time.AfterFunc(lastPosts, end).Stop()
		posting.Wait()
		end()
		duties.Wait()
	}
}

// RunEnded has a run's reply sent. It does not block.
func (h *Hub) RunEnded(r run.Run) {
	if r.Delivery != nil && r.Delivery.State == session.DeliveryPending {
		h.links[r.Route.Channel].wake()
	}
}

// Serve hands a request for /channels/<name> to the adapter that takes them.
func (h *Hub) Serve(name string, w http.ResponseWriter, r *http.Request) {
	if l := h.links[session.Channel(name)]; l != nil {
		if handler, ok := l.adapter.(http.Handler); ok {
			handler.ServeHTTP(w, r)
			return
		}
	}
	http.Error(w, "no channel that takes requests is configured under this name", http.StatusNotFound)
}

// link returns a channel that is on, by any spelling of its name.
func (h *Hub) link(name string) (*link, error) {
	parsed, _ := session.ParseChannel(name)
	switch l := h.links[parsed]; {
	case l == nil:
		return nil, run.Errorf(run.CodeInvalid, "unsupported channel: %.40s (use %s)", name, run.Choices(session.Deliverable))
	case l.adapter == nil:
		return nil, run.Errorf(run.CodeInvalid, "unsupported channel: %v", l.errOff())
	default:
		return l, nil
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

// notes implements channel.Notes.
type notes struct {
	hub     *Hub
	channel session.Channel
}

func (n notes) Get(ctx context.Context, name string) (string, error) {
	return n.hub.store.ChannelNote(ctx, n.channel, name)
}

func (n notes) Set(ctx context.Context, name, value string) error {
	return n.hub.store.SetChannelNote(ctx, n.channel, name, value)
}
