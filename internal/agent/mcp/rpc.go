package mcp

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"time"

	"reins/internal/base/sse"
	"reins/internal/host/workspace"
)

const (
	maxMessageBytes = sse.MaxEventBytes
	// maxErrorBytes bounds what is passed on of a server's error.
	maxErrorBytes = 2 << 10
	// courtesy is how long a message that needs no answer may take to send.
	courtesy = 2 * time.Second

	codeNoMethod = -32601
)

var errTooLarge = fmt.Errorf("it sent a message that is over the limit of %d MiB", maxMessageBytes>>20)

// message is a JSON-RPC request, notification or response.
type message struct {
	Version string          `json:"jsonrpc"`
	ID      json.RawMessage `json:"id,omitempty"`
	Method  string          `json:"method,omitempty"`
	Params  json.RawMessage `json:"params,omitempty"`
	Result  json.RawMessage `json:"result,omitempty"`
	Error   *refusal        `json:"error,omitempty"`

	// header goes with it over HTTP.
	header http.Header
}

// key is the same for a request and its response, even if a server quotes the id.
func (m message) key() string {
	var quoted string
	if json.Unmarshal(m.ID, &quoted) == nil {
		return quoted
	}
	return string(m.ID)
}

// refusal is a JSON-RPC error.
type refusal struct {
	Code    int    `json:"code"`
	Message string `json:"message"`
}

func (r *refusal) Error() string {
	return fmt.Sprintf("it answered with error %d: %s", r.Code, workspace.Excerpt(r.Message, maxErrorBytes))
}

// parse reads a message or a batch. Anything else, such as a banner, gives none.
func parse(data []byte) (batch []message) {
	var one message
	if json.Unmarshal(data, &one) == nil {
		return []message{one}
	}
	if json.Unmarshal(data, &batch) != nil {
		return nil
	}
	return batch
}

// transport carries the messages of one connection. It is safe for concurrent use.
type transport interface {
	// ask sends a request, and returns its response.
	ask(context.Context, message) (message, error)
	// tell sends a message that has none.
	tell(context.Context, message) error
	// close returns when nothing is left of the connection, whose life has ended.
	close()
}

// line is what a client gives its transport.
type line struct {
	// life ends, with the cause, when either side is done with the connection.
	life context.Context
	end  context.CancelCauseFunc
	// hear takes the server's requests and notifications.
	hear func(transport, message)
}
