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

	sdk "github.com/coder/acp-go-sdk"
)

const (
	maxLineBytes = 10 << 20
	// maxUnanswered bounds the agent's requests whose answers it has yet to take.
	// The connection keeps a goroutine for each.
	maxUnanswered = 4 * maxInFlight
)

// transport stands between an agent and the connection, and holds the agent to limits.
type transport struct {
	toAgent    io.Writer
	unanswered atomic.Int64
	violation  atomic.Pointer[string] // why it hung up, if it did
}

// envelope tells the kinds of message apart, as the connection does.
type envelope struct {
	ID     *json.RawMessage `json:"id"`
	Method string           `json:"method"`
	Params json.RawMessage  `json:"params"`
}

// Write takes one whole message from the connection.
func (t *transport) Write(message []byte) (int, error) {
	if e := (envelope{}); json.Unmarshal(message, &e) == nil && e.Method == "" {
		t.unanswered.Add(-1)
	}
	return t.toAgent.Write(message)
}

// read gives the agent's updates to the client itself, and leaves the rest to the
// connection. An agent that is faster than the ledger is thus made to wait, where
// the connection's own queue would overflow and hang up.
func (t *transport) read(from *io.PipeReader, toConn *io.PipeWriter, client sdk.Client) {
	defer func() { _, _ = from.Close(), toConn.Close() }()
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
