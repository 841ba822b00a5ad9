package acp

import (
	"context"
	"io"
	"testing"

	sdk "github.com/coder/acp-go-sdk"

	"reins/internal/base/panics"
	"reins/internal/core/run"
	"reins/internal/host/workspace"
	"reins/internal/testkit/expect"
)

type panickingJournal struct{ run.Journal }

func (panickingJournal) StreamText(string) { panic("boom") }

func (panickingJournal) Record(context.Context, run.Step) error { panic("boom") }

func startPanickingTurn(t *testing.T) (*process, *turn) {
	p := &process{transport: &transport{}}
	current := newTurn(t.Context(), run.Task{Journal: panickingJournal{}}, workspace.Roots{}, "s")
	p.turn.Store(current)
	return p, current
}

func TestAPanicInAnAgentsRequestFailsTheTurn(t *testing.T) {
	p, current := startPanickingTurn(t)
	_, err := p.RequestPermission(t.Context(), sdk.RequestPermissionRequest{SessionId: "s", ToolCall: sdk.ToolCallUpdate{ToolCallId: "1"}})
	expect.Contains(t, err.Error(), panics.ErrCaught.Error())
	current.end() // it blocks if the request kept the turn's lock
	expect.Equal(t, "the turn's failure", context.Cause(current.ctx), panics.ErrCaught)
}

func TestAPanicInAnAgentsUpdateEndsTheConnection(t *testing.T) {
	p, current := startPanickingTurn(t)
	fromAgent, stdout := io.Pipe()
	connInput, toConn := io.Pipe()
	go p.transport.read(fromAgent, toConn, p)
	expect.Must(io.WriteString(stdout, `{"method":"session/update","params":{"sessionId":"s",`+
		`"update":{"sessionUpdate":"agent_message_chunk","content":{"type":"text","text":"hi"}}}}`+"\n"))
	expect.Must(io.ReadAll(connInput))
	current.end()
	expect.Contains(t, p.runError(t.Context(), io.EOF).Error(), panics.ErrCaught.Error())
}
