package whatsapp

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"time"

	"reins/internal/ingress/channel"
	"reins/internal/ingress/channel/stdio"
	"reins/internal/ingress/channel/whatsapp/wire"
)

// start starts reins-whatsapp, checks its protocol version, and has it open its key store.
func (a *adapter) start(ctx context.Context) (*stdio.Process, error) {
	p, err := a.program().Start(ctx)
	if err != nil {
		return nil, err
	}
	var hello wire.Hello
	err = call(ctx, p, wire.MethodHello, wire.Hello{Version: wire.Version, Dir: a.dir}, &hello)
	if err == nil && hello.Version != wire.Version {
		err = fmt.Errorf("%s speaks version %d of the protocol, and this gateway version %d: %s", programName, hello.Version, wire.Version, installHint)
	}
	if err != nil {
		p.Close()
		return nil, err
	}
	return p, nil
}

// program prefers the reins-whatsapp beside the gateway's binary to one on PATH.
func (a *adapter) program() stdio.Program {
	command := slices.Clone(a.command)
	if self, err := os.Executable(); err == nil && command[0] == programName {
		if beside, err := exec.LookPath(filepath.Join(filepath.Dir(self), programName)); err == nil {
			command[0] = beside
		}
	}
	return stdio.Program{Command: command, Install: installHint}
}

func call(ctx context.Context, p *stdio.Process, method string, params, result any) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	return classifyError(p.Call(ctx, method, params, result))
}

// classifyError converts an error from reins-whatsapp to a channel.ServiceError, unless the call's
// outcome is unknown.
func classifyError(err error) error {
	e, ok := errors.AsType[*stdio.Error](err)
	if !ok {
		return err
	}
	switch e.Code {
	case wire.CodeRefused:
		return channel.Refused("%w", e)
	case wire.CodeRetryable:
		var wait wire.RetryAfter
		_ = json.Unmarshal(e.Data, &wait) // the wait is optional
		return channel.Retryable(time.Duration(wait.Seconds)*time.Second, "%w", e)
	case wire.CodeUnlinked:
		return channel.Retryable(0, "%w, so %w", e, channel.ErrUnlinked)
	}
	return e
}
