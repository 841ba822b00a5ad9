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
	"reins/internal/auth"
	"reins/internal/engine"
	"reins/internal/guard/approval"
	"reins/internal/model"
	"reins/internal/roster"
	"reins/internal/run"
	"reins/internal/store"
)

// API holds what the routes call.
type API struct {
	Engine    *engine.Engine
	Agents    *roster.Roster
	Models    *model.Catalog
	Approvals *approval.Desk
	Store     *store.Store // for the audit log and spending
	Auth      *auth.Authority
	Metrics   http.Handler
	Log       *slog.Logger
	Version   string
}

// Beside the scopes of tokens, a route may need no token, or any.
const (
	public   auth.Scope = "public"
	anyToken auth.Scope = "any"
)

// route is one operation.
type route struct {
	pattern string
	scope   auth.Scope
	name    string
	summary string
	handler
	params []param
}

// param is a query parameter, or a header if its name is capitalised.
type param struct{ name, about string }

func paging(more ...param) []param {
	return append(more, param{"limit", "Items in a page: 50 by default, 500 at most."}, param{"cursor", "The next_cursor of the page before."})
}

func (a *API) routes() []route {
	byAgent, byRun := param{"agent", "Only this agent's."}, param{"run_id", "Only this run's."}
	return []route{
		{"GET /healthz", public, "health", "Answers while the process lives.", reply(200, a.health), nil},
		{"GET /readyz", public, "ready", "Answers 200 while runs are accepted.", reply(200, a.ready), nil},
		{"GET /metrics", auth.Read, "metrics", "Prometheus metrics.", raw("text/plain", a.metrics), nil},
		{"GET /api/openapi.json", anyToken, "openapi", "This document.", raw("application/json", a.openAPI), nil},

		{"POST /api/runs", auth.Run, "submitRun", "Accepts a run, and answers once it is on disk.", accept(202, a.submitRun),
			[]param{{"Idempotency-Key", "A repeat gives the same run; the same key with another body gives 409."}}},
		{"GET /api/runs", auth.Read, "listRuns", "Lists runs, newest first.", reply(200, a.listRuns),
			paging(byAgent, param{"state", "Only runs in this state."}, param{"session_key", "Only this session's."})},
		{"GET /api/runs/{id}", auth.Read, "getRun", "Returns a run.", reply(200, a.getRun),
			[]param{{"wait", "Holds the reply until the run has ended, for at most this long, such as 10s. The limit is 10m."}}},
		{"GET /api/runs/{id}/events", auth.Read, "followRun", "Streams a run's events until it has ended. Live text has no seq; " +
			"the next stored assistant event repeats it.", stream[client.Event](a.followRun), []param{{"Last-Event-ID", "Starts after this seq."}}},
		{"POST /api/runs/{id}/cancel", auth.Run, "cancelRun", "Asks a run to end.", reply(202, a.cancelRun), nil},

		{"GET /api/agents", auth.Read, "listAgents", "Lists agents.", reply(200, a.listAgents), paging()},
		{"POST /api/agents", auth.Admin, "createAgent", "Creates an agent.", accept(201, a.createAgent), nil},
		{"GET /api/agents/{id}", auth.Read, "getAgent", "Returns an agent.", reply(200, a.getAgent), nil},
		{"PATCH /api/agents/{id}", auth.Admin, "updateAgent", "Changes an agent that the config file does not declare.", accept(200, a.updateAgent), nil},
		{"DELETE /api/agents/{id}", auth.Admin, "deleteAgent", "Deletes an agent.", remove(a.deleteAgent), nil},
		{"GET /api/models", auth.Read, "listModels", "Lists the configured models.", reply(200, a.listModels), nil},

		{"GET /api/sessions", auth.Read, "listSessions", "Lists sessions, the most recently used first.", reply(200, a.listSessions),
			paging(byAgent, param{"search", "Part of the key, label or id."})},
		{"GET /api/sessions/{key}", auth.Read, "getSession", "Returns a session.", reply(200, a.getSession), nil},
		{"GET /api/sessions/{key}/messages", auth.Read, "listMessages", "Lists a transcript, newest first.", reply(200, a.listMessages), paging()},
		{"PATCH /api/sessions/{key}", auth.Admin, "updateSession", "Changes a session's settings, making it if need be.", accept(200, a.updateSession), nil},
		{"POST /api/sessions/{key}/reset", auth.Admin, "resetSession", "Cancels a session's runs and empties its transcript.", reply(200, a.resetSession), nil},
		{"POST /api/sessions/{key}/compact", auth.Admin, "compactSession", "Starts a run that summarises a session.", reply(202, a.compactSession), nil},
		{"DELETE /api/sessions/{key}", auth.Admin, "deleteSession", "Deletes a session and its transcript.", remove(a.deleteSession), nil},

		{"GET /api/approvals", auth.Approve, "listApprovals", "Lists approvals, newest first.", reply(200, a.listApprovals),
			paging(param{"state", "pending, approved, denied or expired."}, byRun, param{"standing", "With true, only those that stand."})},
		{"GET /api/approvals/{id}", auth.Approve, "getApproval", "Returns an approval.", reply(200, a.getApproval), nil},
		{"POST /api/approvals/{id}", auth.Approve, "decideApproval", "Approves or denies; 409 if it is decided or has expired.", accept(200, a.decideApproval), nil},
		{"POST /api/approvals/{id}/revoke", auth.Approve, "revokeApproval", "Ends a standing approval.", reply(200, a.revokeApproval), nil},
		{"GET /api/audit", auth.Read, "listAudit", "Lists the audit log, newest first.", reply(200, a.listAudit), paging(byRun)},
		{"GET /api/audit/verify", auth.Read, "verifyAudit", "Checks the audit log's hash chain.", reply(200, a.verifyAudit),
			[]param{{"anchor", "The head of an earlier check, which must still be in the log."}}},
		{"GET /api/usage", auth.Read, "listUsage", "Lists spending by day, agent and model.", reply(200, a.listUsage),
			paging(byAgent, param{"since", "The first day, in UTC, such as 2027-01-31."}, param{"until", "The last day."})},

		{"GET /api/tokens", auth.Admin, "listTokens", "Lists tokens.", reply(200, a.listTokens), paging()},
		{"POST /api/tokens", auth.Admin, "createToken", "Creates a token, and shows it this once.", accept(201, a.createToken), nil},
		{"DELETE /api/tokens/{name}", auth.Admin, "revokeToken", "Revokes a token, and ends what uses it.", remove(a.revokeToken), nil},
	}
}

// Handler serves the routes.
func (a *API) Handler() http.Handler {
	mux := http.NewServeMux()
	methods := map[string][]string{}
	for _, rt := range a.routes() {
		mux.Handle(rt.pattern, a.edge(rt.scope, rt.serve))
		method, path, _ := strings.Cut(rt.pattern, " ")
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
	if scope == public {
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
	if scope != anyToken && !grant.Allows(scope) {
		return nil, run.Errorf(run.CodeForbidden, "token %q lacks the scope %s: use one that has it", grant.Name, scope)
	}
	return context.WithValue(ctx, grantKey{}, grant), nil
}

type grantKey struct{}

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

func (a *API) ready(*http.Request) (health, error) {
	if !a.Engine.Accepting() {
		return health{}, run.ErrStopping
	}
	return health{"ok"}, nil
}

func (a *API) metrics(w http.ResponseWriter, r *http.Request) error {
	a.Metrics.ServeHTTP(w, r)
	return nil
}
