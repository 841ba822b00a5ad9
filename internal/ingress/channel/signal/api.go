package signal

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"reins/internal/core/run"
	"reins/internal/ingress/channel"
	"reins/internal/ingress/channel/stdio"
)

// The daemon's error codes.
const (
	codeUserError      = -1
	codeIOError        = -3
	codeRateLimit      = -5
	codeInvalidRequest = -32600
	codeMethodNotFound = -32601
	codeInvalidParams  = -32602 // also returned for an unknown account
)

// call calls one of the daemon's methods and decodes the result into result, unless that is nil.
// An error that the daemon returns wraps a *stdio.Error.
func (a *adapter) call(ctx context.Context, method string, params, result any) error {
	resp, err := channel.HTTPPost(ctx, a.client, a.baseURL+"/api/v1/rpc", "application/json", stdio.EncodeRequest(1, method, params))
	if err != nil {
		return err
	}
	defer func() { _ = resp.Body.Close() }()
	if resp.StatusCode >= 300 { // the daemon reports its own errors with status 200
		return channel.ProxyError(resp, "signal-cli")
	}

	var reply stdio.Response
	switch err := json.NewDecoder(resp.Body).Decode(&reply); {
	case err != nil:
		return fmt.Errorf("the answer could not be read: %w", err)
	case reply.Error != nil:
		reply.Error.Message = run.Clip(reply.Error.Message, 300)
		return fmt.Errorf("signal-cli says: %w", reply.Error)
	case reply.Result == nil:
		return errors.New("the answer is not signal-cli's")
	case result == nil:
		return nil
	}
	return json.Unmarshal(reply.Result, result)
}
