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

// wire stands between an agent and the connection, and holds the agent to limits.
type wire struct {
	toAgent    io.Writer
	unanswered atomic.Int64
	fault      atomic.Pointer[string] // why it hung up, if it did
}

// envelope tells the kinds of message apart, as the connection does.
type envelope struct {
	ID     *json.RawMessage `json:"id"`
	Method string           `json:"method"`
	Params json.RawMessage  `json:"params"`
}

// Write takes one whole message from the connection.
func (w *wire) Write(message []byte) (int, error) {
	if e := (envelope{}); json.Unmarshal(message, &e) == nil && e.Method == "" {
		w.unanswered.Add(-1)
	}
	return w.toAgent.Write(message)
}

// read gives the agent's updates to the client itself, and leaves the rest to the
// connection. An agent that is faster than the ledger is thus made to wait, where
// the connection's own queue would overflow and hang up.
func (w *wire) read(from *io.PipeReader, rest *io.PipeWriter, client sdk.Client) {
	defer func() { _, _ = from.Close(), rest.Close() }()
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
		case e.Method != "" && e.ID != nil && w.unanswered.Add(1) > maxUnanswered:
			w.fault.Store(new(fmt.Sprintf("it sent over %d requests without waiting for their answers", maxUnanswered)))
			return
		default:
			_, _ = rest.Write(append(slices.Clip(lines.Bytes()), '\n'))
		}
	}
	if errors.Is(lines.Err(), bufio.ErrTooLong) {
		w.fault.Store(new(fmt.Sprintf("it sent a message over the limit of %d MiB", maxLineBytes>>20)))
	}
}
