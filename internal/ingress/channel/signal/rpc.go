package signal

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"

	"reins/internal/core/run"
	"reins/internal/ingress/channel"
)

// daemon is where signal-cli serves.
type daemon struct {
	client *http.Client
	base   string
}

// The daemon's error codes.
const (
	codeUser        = -1
	codeIO          = -3
	codeRateLimit   = -5
	codeBadRequest  = -32600
	codeNoMethod    = -32601
	codeWrongParams = -32602 // which is how it says that it lacks the account
)

// rpcError is the daemon's answer to a call that failed.
type rpcError struct {
	Code    int    `json:"code"`
	Message string `json:"message"`
	Data    struct {
		Response receipt `json:"response"`
	} `json:"data"`
}

func (e *rpcError) Error() string { return "signal-cli says: " + run.Clip(e.Message, 300) }

// call calls a method. result may be nil.
func (d daemon) call(ctx context.Context, method string, params, result any) error {
	body := run.JSON(struct {
		Version string `json:"jsonrpc"`
		ID      int    `json:"id"`
		Method  string `json:"method"`
		Params  any    `json:"params"`
	}{"2.0", 1, method, params})
	resp, err := channel.PostTo(ctx, d.client, d.base+"/api/v1/rpc", "application/json", body)
	if err != nil {
		return err
	}
	defer func() { _ = resp.Body.Close() }()
	if resp.StatusCode >= 300 { // the daemon gives its verdicts with a 200
		return channel.ProxyError(resp, "signal-cli")
	}

	var answer struct {
		Result json.RawMessage `json:"result"`
		Error  *rpcError       `json:"error"`
	}
	switch err := json.NewDecoder(resp.Body).Decode(&answer); {
	case err != nil:
		return fmt.Errorf("the answer could not be read: %w", err)
	case answer.Error != nil:
		return answer.Error
	case answer.Result == nil:
		return errors.New("the answer is not signal-cli's")
	case result == nil:
		return nil
	}
	return json.Unmarshal(answer.Result, result)
}
