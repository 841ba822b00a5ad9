package hub

import (
	"context"
	"errors"
	"time"

	"reins/internal/core/run"
	"reins/internal/ingress/channel"
)

const loginTimeout = 5 * time.Minute

// LoginState is how the linking of an account stands.
type LoginState string

// The states.
const (
	LoginNone    LoginState = "none"
	LoginWaiting LoginState = "waiting"
	LoginLinked  LoginState = "linked"
	LoginFailed  LoginState = "failed"
)

// Login is the latest attempt to link a channel's account.
type Login struct {
	State LoginState
	// Code is for a QR code. It comes a moment after the start, and changes.
	Code  string
	Error string
}

func (h *Hub) linker(name string) (*link, channel.Linker, error) {
	l, err := h.link(name)
	if err != nil {
		return nil, nil, err
	}
	linker, ok := l.adapter.(channel.Linker)
	if !ok {
		return nil, nil, run.Errorf(run.CodeInvalid, "%s has no login: its account is set in reins.yaml", l.name)
	}
	return l, linker, nil
}

// Login returns how a channel's login stands.
func (h *Hub) Login(name string) (Login, error) {
	l, _, err := h.linker(name)
	if err != nil {
		return Login{}, err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.login.State == "" {
		return Login{State: LoginNone}, nil
	}
	return l.login, nil
}

// StartLogin begins to link an account, unless that is under way.
func (h *Hub) StartLogin(ctx context.Context, name string) (Login, error) {
	l, linker, err := h.linker(name)
	if err != nil {
		return Login{}, err
	}
	l.mu.Lock()
	before, connected := l.login, l.status.State == Connected
	if before.State != LoginWaiting && !connected {
		l.login = Login{State: LoginWaiting}
	}
	l.mu.Unlock()
	if connected {
		return before, run.Errorf(run.CodeConflict, "%s is linked already: to link another account, run `reins channels logout %[1]s` first", l.name)
	} else if before.State == LoginWaiting {
		return before, nil
	}
	select {
	case l.orders <- func(ctx context.Context) { l.link(ctx, linker) }:
		return Login{State: LoginWaiting}, nil
	case <-ctx.Done():
		l.setLogin(before)
		return before, context.Cause(ctx)
	}
}

func (l *link) link(ctx context.Context, linker channel.Linker) {
	ctx, cancel := context.WithTimeout(ctx, loginTimeout)
	defer cancel()
	err := l.shielded(func() error {
		return linker.Link(ctx, func(code string) { l.setLogin(Login{State: LoginWaiting, Code: code}) })
	})
	switch {
	case err == nil:
		l.setLogin(Login{State: LoginLinked})
	case errors.Is(ctx.Err(), context.DeadlineExceeded):
		l.setLogin(Login{State: LoginFailed, Error: "no code was scanned in time: try again"})
	default:
		l.setLogin(Login{State: LoginFailed, Error: l.hub.redact(err.Error())})
	}
}

func (l *link) setLogin(to Login) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.login = to
}

// Logout unlinks a channel's account.
func (h *Hub) Logout(ctx context.Context, name string) error {
	l, linker, err := h.linker(name)
	if err != nil {
		return err
	}
	if now, _ := h.Login(name); now.State == LoginWaiting {
		return run.Errorf(run.CodeConflict, "a login is under way: scan its code, or wait for it to end")
	}
	done := make(chan error, 1)
	select {
	case <-ctx.Done():
		return context.Cause(ctx)
	case l.orders <- func(ctx context.Context) {
		ctx, cancel := context.WithTimeout(ctx, sendTimeout)
		defer cancel()
		l.setLogin(Login{})
		done <- l.shielded(func() error { return linker.Unlink(ctx) })
	}:
	}
	if err := <-done; err != nil {
		return run.Errorf(run.CodeUnavailable, "%s could not be unlinked: %s", l.name, h.redact(err.Error()))
	}
	return nil
}
