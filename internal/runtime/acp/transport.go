package acp

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync/atomic"

	"reins/internal/base/panics"

	sdk "github.com/coder/acp-go-sdk"
)

const (
	maxLineBytes = 10 << 20
	// maxUnanswered limits the agent's requests that have no response yet. The SDK keeps a
	// goroutine for each.
	maxUnanswered = 4 * maxInFlight
)

// transport sits between the agent's pipes and the SDK's connection, and enforces limits on the
// agent's messages.
type transport struct {
	toAgent    io.Writer
	unanswered atomic.Int64
	violation  atomic.Pointer[string] // why read gave up on the agent, if it did
}

// envelope has the fields that distinguish JSON-RPC requests, notifications and responses.
type envelope struct {
	ID     *json.RawMessage `json:"id"`
	Method string           `json:"method"`
	Params json.RawMessage  `json:"params"`
}

// Write passes a message to the agent. The SDK writes one whole message per call.
func (t *transport) Write(message []byte) (int, error) {
	if e := (envelope{}); json.Unmarshal(message, &e) == nil && e.Method == "" {
		t.unanswered.Add(-1)
	}
	return t.toAgent.Write(message)
}

// read handles the agent's output, and then closes both pipes, which stops the agent and fails its
// run.
func (t *transport) read(from *io.PipeReader, toConn *io.PipeWriter, client sdk.Client) {
	defer func() { _ = from.Close() }()
	defer func() { _ = toConn.Close() }()
	if err := panics.CatchFunc(func() { t.route(from, toConn, client) }); err != nil {
		t.violation.Store(new(err.Error()))
	}
}

// route delivers session updates directly to the client, and passes all other messages to the SDK.
// This applies backpressure to an agent that is faster than the store. The SDK's own queue would
// overflow and close the connection.
func (t *transport) route(from io.Reader, toConn io.Writer, client sdk.Client) {
	lines := bufio.NewScanner(from)
	lines.Buffer(nil, maxLineBytes)
	for lines.Scan() {
		var e envelope
		switch {
		case json.Unmarshal(lines.Bytes(), &e) != nil:
		case e.Method == sdk.ClientMethodSessionUpdate:
			if n := (sdk.SessionNotification{}); json.Unmarshal(e.Params, &n) == nil {
				_ = client.SessionUpdate(context.Background(), n)
			}
		case e.Method != "" && e.ID != nil && t.unanswered.Add(1) > maxUnanswered:
			t.violation.Store(new(fmt.Sprintf("it sent over %d requests without waiting for their answers", maxUnanswered)))
			return
		default:
			_, _ = toConn.Write(append(slices.Clip(lines.Bytes()), '\n'))
		}
	}
	if errors.Is(lines.Err(), bufio.ErrTooLong) {
		t.violation.Store(new(fmt.Sprintf("it sent a message over the limit of %d MiB", maxLineBytes>>20)))
	}
}
