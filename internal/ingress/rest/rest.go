// Package rest is the REST and SSE door. One table lists its routes; the
// server and the OpenAPI document are both made from it.
package rest

import (
	"context"
	"log/slog"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"reins/client"
	"reins/internal/core/auth"
	"reins/internal/core/engine"
	"reins/internal/core/registry"
	"reins/internal/core/run"
	"reins/internal/core/store"
	"reins/internal/guard/approval"
	"reins/internal/ingress/channel/hub"
	"reins/internal/ingress/cron"
	"reins/internal/model"
	"reins/internal/wire/admission"
)

// API holds what the routes call.
type API struct {
	Engine    *engine.Engine
	Agents    *registry.Registry
	Models    *model.Catalog
	Approvals *approval.Service
	Channels  *hub.Hub
	Cron      *cron.Scheduler
	Store     *store.Store // for the audit log, spending and credit
	Webhooks  Webhooks
	Runners   Runners
	Nodes     func() []client.Node
	Auth      *auth.Authority
	Metrics   http.Handler
	Log       *slog.Logger
	// Info gives the fields that are the same for every caller.
	Info func() client.Info
}

// Beside the scopes of tokens, a route may need no token, any, or an agent's secret.
const (
	public      auth.Scope = "public"
	anyToken    auth.Scope = "any"
	agentSecret auth.Scope = "secret"
)

// Handler serves the routes.
func (a *API) Handler() http.Handler {
	mux := http.NewServeMux()
	methods := map[string][]string{}
	for _, rt := range a.routes() {
		method, path, _ := strings.Cut(rt.pattern, " ")
		if rt.scope == agentSecret { // it refuses other methods in its own shape
			mux.Handle(path, a.edge(rt.scope, rt.serve))
			continue
		}
		mux.Handle(rt.pattern, a.edge(rt.scope, rt.serve))
		methods[path] = append(methods[path], method)
	}
	for path, allowed := range methods {
		mux.Handle(path, a.edge(anyToken, func(w http.ResponseWriter, _ *http.Request) error {
			w.Header().Set("Allow", strings.Join(allowed, ", "))
			return write(w, http.StatusMethodNotAllowed, refusal{client.Error{Code: string(run.CodeInvalid), Message: "use " + strings.Join(allowed, " or ")}})
		}))
	}
	mux.Handle("/", a.edge(public, func(http.ResponseWriter, *http.Request) error {
		return run.Errorf(run.CodeNotFound, "there is no such route: GET /api/openapi.json lists them")
	}))
	return mux
}

// edge checks the token, and turns a handler's error into a response.
func (a *API) edge(scope auth.Scope, serve func(http.ResponseWriter, *http.Request) error) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Cache-Control", "no-store")
		w.Header().Set("X-Content-Type-Options", "nosniff")
		ctx, err := a.admit(r, scope)
		// URL.Query drops what it cannot read, and a filter with it.
		if _, bad := url.ParseQuery(r.URL.RawQuery); err == nil && bad != nil {
			err = run.Errorf(run.CodeInvalid, "the query is not URL-encoded: %v", bad)
		}
		if err == nil {
			err = serve(w, r.WithContext(ctx))
		}
		if err == nil || r.Context().Err() != nil {
			return
		}
		e := run.Public(err)
		status := statusOf(e.Code)
		switch {
		case slices.Contains([]run.Code{run.CodeInternal, run.CodeStorage}, e.Code):
			a.Log.Error("a request failed", "route", r.Pattern, "err", err)
		case status == http.StatusUnauthorized:
			w.Header().Set("WWW-Authenticate", "Bearer")
		case status == http.StatusTooManyRequests, status == http.StatusServiceUnavailable:
			w.Header().Set("Retry-After", "1")
		}
		_ = write(w, status, refusal{*errorView(e)})
	})
}

func (a *API) admit(r *http.Request, scope auth.Scope) (context.Context, error) {
	if scope == public || scope == agentSecret {
		return r.Context(), nil
	}
	scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	if !strings.EqualFold(scheme, "Bearer") {
		return nil, auth.ErrUnauthorized
	}
	ctx, grant, err := a.Auth.Admit(r.Context(), strings.TrimSpace(token))
	if err != nil {
		return nil, err
	}
	admission.Known(r)
	if scope != anyToken && !grant.Allows(scope) {
		return nil, run.Errorf(run.CodeForbidden, "token %q lacks the scope %s: use one that has it", grant.Name, scope)
	}
	return context.WithValue(ctx, grantKey{}, grant), nil
}

type grantKey struct{}

func grantOf(r *http.Request) auth.Grant { return r.Context().Value(grantKey{}).(auth.Grant) }

type refusal struct {
	Error client.Error `json:"error"`
}

func statusOf(code run.Code) int {
	switch code {
	case run.CodeInvalid, run.CodeNoModel:
		return http.StatusBadRequest
	case run.CodeUnauthorized:
		return http.StatusUnauthorized
	case run.CodeForbidden:
		return http.StatusForbidden
	case run.CodeNotFound:
		return http.StatusNotFound
	case run.CodeConflict:
		return http.StatusConflict
	case run.CodeTooLarge:
		return http.StatusRequestEntityTooLarge
	case run.CodeQueueFull:
		return http.StatusTooManyRequests
	case run.CodeUnavailable, run.CodeStorage:
		return http.StatusServiceUnavailable
	}
	return http.StatusInternalServerError
}

type health struct {
	Status string `json:"status"`
}

func (a *API) health(*http.Request) (health, error) { return health{"ok"}, nil }

func (a *API) ready(r *http.Request) (health, error) {
	return health{"ok"}, a.Engine.Ready(r.Context())
}

func (a *API) metrics(w http.ResponseWriter, r *http.Request) error {
	a.Metrics.ServeHTTP(w, r)
	return nil
}

func (a *API) listNodes(*http.Request) (client.NodeList, error) {
	return client.NodeList{Nodes: a.Nodes()}, nil
}
