package acp

import (
	"cmp"
	"context"
	"errors"
	"strings"
	"sync"

	sdk "github.com/coder/acp-go-sdk"

	"reins/internal/base/panics"
	"reins/internal/core/run"
	"reins/internal/host/workspace"
)

// Limits on one turn.
const (
	maxInFlight           = 64
	maxToolCalls          = 5000
	maxTextBytes          = 1 << 20 // of one message
	maxStepBytes          = 8 << 10 // of a call's input or output
	maxPermissionRequests = 256
	maxPaths              = 256 // of one permission request
)

// turn is the state of one prompt, from when it is sent until the agent responds.
type turn struct {
	ctx     context.Context
	fail    context.CancelCauseFunc
	task    run.Task
	roots   workspace.Roots
	session sdk.SessionId
	active  sync.WaitGroup // requests in flight, and running terminals

	mu                 sync.Mutex
	ended              bool
	inFlight           int
	permissionRequests int
	text               strings.Builder // the message being streamed
	lastText           string          // the previous message
	calls              map[sdk.ToolCallId]*toolCall
	steps              int
	terminals          map[sdk.TerminalId]*terminal
	permissions        map[permissionKey]permission
}

func newTurn(ctx context.Context, task run.Task, roots workspace.Roots, session sdk.SessionId) *turn {
	t := &turn{
		task: task, roots: roots, session: session,
		calls: map[sdk.ToolCallId]*toolCall{}, terminals: map[sdk.TerminalId]*terminal{}, permissions: map[permissionKey]permission{},
	}
	t.ctx, t.fail = context.WithCancelCause(ctx)
	return t
}

// failOnPanic returns work's error. If work panics, the turn fails too, and with it the run.
func (t *turn) failOnPanic(work func() error) error {
	err := panics.Catch(work)
	if errors.Is(err, panics.ErrCaught) {
		t.fail(err)
	}
	return err
}

// enter registers a request from the agent. It returns false if the turn has ended or has too many
// requests in flight.
func (t *turn) enter() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.ended || t.inFlight == maxInFlight {
		return false
	}
	t.inFlight++
	t.active.Add(1)
	return true
}

func (t *turn) leave() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.inFlight--
	t.active.Done()
}

// end cancels the turn's requests and terminals, waits for them, and returns the agent's last
// message.
func (t *turn) end() string {
	t.mu.Lock()
	t.ended = true
	t.mu.Unlock()
	t.fail(nil)
	t.active.Wait()
	return cmp.Or(strings.TrimSpace(t.text.String()), t.lastText)
}
