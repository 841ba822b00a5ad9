// Package openai is the door for chat front ends: OpenAI's chat API, in which a
// model is an agent and a completion is a run.
package openai

import (
	"cmp"
	"context"
	"log/slog"
	"net/http"
	"strings"

	"reins/internal/core/auth"
	"reins/internal/core/engine"
	"reins/internal/core/registry"
	"reins/internal/core/run"
	"reins/internal/wire/admission"
)

// Door holds what the routes call.
type Door struct {
	Engine *engine.Engine
	Agents *registry.Registry
	Auth   *auth.Authority
	Log    *slog.Logger
}

// call is a request whose token has been checked, and the way to answer it.
type call struct {
	*http.Request
	grant auth.Grant
	out   *response
}

// Handler serves /v1/.
func (d *Door) Handler() http.Handler {
	mux := http.NewServeMux()
	mux.Handle("POST /v1/chat/completions", d.edge(auth.Run, d.complete))
	mux.Handle("GET /v1/models", d.edge(auth.Read, d.listModels))
	mux.Handle("GET /v1/models/{model...}", d.edge(auth.Read, d.getModel))
	mux.Handle("/", d.edge(auth.Read, func(call) error {
		return run.Errorf(run.CodeNotFound, "there is no such route: use POST /v1/chat/completions or GET /v1/models")
	}))
	return mux
}

// edge checks the token, and turns a handler's error into a response.
func (d *Door) edge(scope auth.Scope, serve func(call) error) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Cache-Control", "no-store")
		w.Header().Set("X-Content-Type-Options", "nosniff")
		out := &response{w: w}
		defer out.close()
		ctx, grant, err := d.admit(r, scope)
		if err == nil {
			err = serve(call{r.WithContext(ctx), grant, out})
		}
		if err == nil || r.Context().Err() != nil {
			return
		}
		if code := run.CodeOf(err); code == run.CodeInternal || code == run.CodeStorage {
			d.Log.Error("a request failed", "route", r.Pattern, "err", err)
		}
		out.fail(run.Public(err))
	})
}

func (d *Door) admit(r *http.Request, scope auth.Scope) (context.Context, auth.Grant, error) {
	scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	if !strings.EqualFold(scheme, "Bearer") {
		return nil, auth.Grant{}, auth.ErrUnauthorized
	}
	ctx, grant, err := d.Auth.Admit(r.Context(), strings.TrimSpace(token))
	if err != nil {
		return ctx, grant, err
	}
	admission.Known(r)
	if !grant.Allows(scope) {
		err = run.Errorf(run.CodeForbidden, "token %q lacks the scope %s: use one that has it", grant.Name, scope)
	}
	return ctx, grant, err
}

// header reads one of the door's own headers, under any product's name.
func (c call) header(name string) string {
	return cmp.Or(c.Header.Get("X-Reins-"+name), c.Header.Get("X-Openclaw-"+name), c.Header.Get("X-Clawdbot-"+name))
}
