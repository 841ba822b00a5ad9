// Package rpc serves the WebSocket gateway protocol of Clawdbot and OpenClaw, versions 3 and 4.
//
// Each connection has one goroutine that reads requests, and a relay goroutine that turns the
// engine's updates into events. Requests run concurrently, except that requests for the same
// session take effect in the order they arrived. For each run, a client gets the ack, then the
// events, then the final response.
package rpc

import (
	"context"
	"log/slog"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"time"

	"github.com/coder/websocket"

	"reins/internal/core/auth"
	"reins/internal/core/engine"
	"reins/internal/core/registry"
	"reins/internal/guard/approval"
	"reins/internal/ingress/channel/hub"
	"reins/internal/ingress/cron"
	"reins/internal/model"
)

// Server serves WebSocket upgrades.
type Server struct {
	Engine    *engine.Engine
	Agents    *registry.Registry
	Models    *model.Catalog
	Approvals *approval.Service
	Channels  *hub.Hub
	Cron      *cron.Scheduler
	Auth      *auth.Authority
	// Audit records an administrative change. If failure is not nil, it records nothing and returns
	// failure.
	Audit func(ctx context.Context, actor, what, name string, failure error) error
	Log   *slog.Logger
	// PublicURL is an origin that may connect, in addition to the gateway's own host.
	PublicURL string
	Version   string
	Started   time.Time

	open sync.WaitGroup
}

// method is one RPC method. serve returns the response, or errResponseHandled if the response is
// sent elsewhere.
type method struct {
	scope auth.Scope
	serve func(context.Context, *request) (any, error)
}

// newMethod makes a method whose params are decoded into a P.
func with[P, R any](scope auth.Scope, f func(*request, context.Context, P) (R, error)) method {
	return method{scope, func(ctx context.Context, r *request) (any, error) {
		var params P
		if err := r.decode(&params); err != nil {
			return nil, err
		}
		return f(r, ctx, params)
	}}
}

// constant makes a method that needs the read scope and always returns the same payload.
func constant(payload any) method {
	return with(auth.Read, func(*request, context.Context, struct{}) (any, error) { return payload, nil })
}

func methods() map[string]method {
	return map[string]method{
		"agent":      with(auth.Run, (*request).agent),
		"agent.wait": with(auth.Run, (*request).agentWait),

		"chat.send":    with(auth.Run, (*request).chatSend),
		"chat.abort":   with(auth.Run, (*request).chatAbort),
		"chat.history": with(auth.Read, (*request).chatHistory),

		"sessions.list":                 with(auth.Read, (*request).sessionsList),
		"sessions.describe":             with(auth.Read, (*request).sessionsDescribe),
		"sessions.resolve":              with(auth.Read, (*request).sessionsResolve),
		"sessions.preview":              with(auth.Read, (*request).sessionsPreview),
		"sessions.subscribe":            with(auth.Read, subscription(true)),
		"sessions.unsubscribe":          with(auth.Read, subscription(false)),
		"sessions.messages.subscribe":   with(auth.Read, subscription(true)),
		"sessions.messages.unsubscribe": with(auth.Read, subscription(false)),
		"sessions.create":               with(auth.Run, (*request).sessionsPatch),
		"sessions.patch":                with(auth.Run, (*request).sessionsPatch),
		"sessions.reset":                with(auth.Admin, (*request).sessionsReset),
		"sessions.delete":               with(auth.Admin, (*request).sessionsDelete),
		"sessions.compact":              with(auth.Admin, (*request).sessionsCompact),

		"exec.approval.list":    with(auth.Approve, (*request).approvalList),
		"exec.approval.request": with(auth.Approve, (*request).approvalRequest),
		"exec.approval.resolve": with(auth.Approve, (*request).approvalResolve),

		// OpenClaw's TUI shows an error unless these methods exist. Reins has no questions or
		// plugin approvals.
		"question.list":        constant(object{"questions": none{}}),
		"plugin.approval.list": constant(none{}),

		"send":            with(auth.Run, (*request).send),
		"channels.status": with(auth.Read, (*request).channelsStatus),

		"cron.status": with(auth.Read, (*request).cronStatus),
		"cron.list":   with(auth.Read, (*request).cronList),
		"cron.get":    with(auth.Read, (*request).cronGet),
		"cron.runs":   with(auth.Read, (*request).cronRuns),
		"cron.add":    with(auth.Admin, (*request).cronAdd),
		"cron.update": with(auth.Admin, (*request).cronUpdate),
		"cron.remove": with(auth.Admin, (*request).cronRemove),
		"cron.run":    with(auth.Admin, (*request).cronRun),

		"agents.list": with(auth.Read, (*request).agentsList),
		"models.list": with(auth.Read, (*request).modelsList),
		"health":      with(auth.Read, (*request).health),
		"status":      with(auth.Read, (*request).status),
	}
}

// IsUpgrade reports whether a request opens a WebSocket for this protocol.
func IsUpgrade(r *http.Request) bool {
	return r.URL.Path == "/" && strings.EqualFold(r.Header.Get("Upgrade"), "websocket")
}

func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	s.open.Add(1)
	defer s.open.Done()
	if !s.allows(r) {
		http.Error(w, "this origin may not connect: open the gateway at its own address, or set public_url", http.StatusForbidden)
		return
	}
	ws, err := websocket.Accept(w, r, &websocket.AcceptOptions{InsecureSkipVerify: true}) // skips only the origin check, done above
	if err != nil {
		return // Accept has written the error response
	}
	defer func() { _ = ws.CloseNow() }()
	ctx, hangUp := context.WithCancel(r.Context())
	defer hangUp()
	newConn(s, ws).serve(ctx)
}

// allowsOrigin rejects pages of other sites. A browser always sends an Origin header, which a page
// cannot forge or omit, so a request without the header comes from a program and is allowed.
func (s *Server) allows(r *http.Request) bool {
	if _, sent := r.Header["Origin"]; !sent {
		return true
	}
	origin, err := url.Parse(r.Header.Get("Origin"))
	if err != nil || origin.Host == "" {
		return false
	}
	public, err := url.Parse(s.PublicURL)
	isPublic := err == nil && origin.Scheme == public.Scheme && strings.EqualFold(origin.Host, public.Host)
	return isPublic || strings.EqualFold(origin.Host, r.Host)
}

// Wait returns when ctx ends or every connection has closed. Connections close when the engine
// stops.
func (s *Server) Wait(ctx context.Context) {
	ctx, closed := context.WithCancel(ctx)
	go func() {
		s.open.Wait()
		closed()
	}()
	<-ctx.Done()
}
