package signal

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"

	"reins/internal/channel"
	"reins/internal/run"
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
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, d.base+"/api/v1/rpc", bytes.NewReader(body))
	if err != nil {
		return channel.Harmless(channel.WithoutURL(err))
	}
	req.Header.Set("Content-Type", "application/json")
	resp, err := d.client.Do(req)
	if err != nil {
		return channel.WithoutURL(err)
	}
	defer func() { _ = resp.Body.Close() }()
	switch status := resp.StatusCode; {
	case status >= 500, status == http.StatusTooManyRequests, status == http.StatusRequestEntityTooLarge:
		return channel.StatusError(status, resp.Header, http.StatusText(status))
	case status >= 300: // no verdict on the message, which the daemon gives with a 200
		return channel.Later(0, "HTTP %d, and not from signal-cli", status)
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
