package stdio

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"reins/internal/base/wake"
	"reins/internal/core/run"
	"reins/internal/ingress/channel"
)

const (
	// maxBacklog limits the bytes of notifications that wait for Serve. Each counts as its text
	// plus notificationOverhead. A program that exceeds the limit is stopped.
	maxBacklog           = 2 * channel.MaxEventBytes
	notificationOverhead = 256
)

// Notification is a JSON-RPC notification. Method is empty if the line was too long or was not JSON-RPC.
type Notification struct {
	Method string
	Params json.RawMessage
}

func (n Notification) size() int { return notificationOverhead + len(n.Method) + len(n.Params) }

// Error is the error member of a JSON-RPC response.
type Error struct {
	Code    int             `json:"code"`
	Message string          `json:"message"`
	Data    json.RawMessage `json:"data"`
}

func (e *Error) Error() string { return run.OneLine(e.Message, maxErrorBytes) }

// EncodeRequest returns a JSON-RPC request, without a line ending.
func EncodeRequest(id int64, method string, params any) []byte {
	return run.JSON(struct {
		Version string `json:"jsonrpc"`
		ID      int64  `json:"id"`
		Method  string `json:"method"`
		Params  any    `json:"params,omitempty"`
	}{"2.0", id, method, params})
}

// Response is a JSON-RPC response, or a notification if Method is set.
type Response struct {
	ID     int64           `json:"id"`
	Result json.RawMessage `json:"result"`
	Error  *Error          `json:"error"`
	Method string          `json:"method"`
	Params json.RawMessage `json:"params"`
}

// Call calls a method and decodes the result into result, unless that is nil. The error is an
// *Error if the program returned one, and a channel.ServiceError if the request was never sent, which
// includes a nil Process. A program that does not respond by ctx's deadline is considered stuck and
// is stopped.
func (p *Process) Call(ctx context.Context, method string, params, result any) error {
	if p == nil {
		return channel.Retryable(0, "the channel is not connected")
	}
	if p.ctx.Err() != nil {
		return channel.NotSent(context.Cause(p.ctx))
	}
	reply := make(chan Response, 1)
	p.mu.Lock()
	p.lastID++
	id := p.lastID
	p.pending[id] = reply
	p.mu.Unlock()
	defer func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		delete(p.pending, id)
	}()

	select {
	case p.requests <- append(EncodeRequest(id, method, params), '\n'):
	case <-p.ctx.Done():
		return channel.NotSent(context.Cause(p.ctx))
	case <-ctx.Done():
		return channel.NotSent(p.abandonCall(ctx, method))
	}
	var resp Response
	select {
	case resp = <-reply:
	case <-ctx.Done():
		return p.abandonCall(ctx, method)
	case <-p.ctx.Done():
		if len(reply) == 0 {
			return context.Cause(p.ctx)
		}
		resp = <-reply
	}
	if resp.Error != nil {
		return resp.Error
	}
	if result != nil && json.Unmarshal(resp.Result, result) != nil {
		return fmt.Errorf("%s's answer to %s is malformed", p.name, method)
	}
	return nil
}

// abandonCall returns the error of a call whose context has ended, and stops the program if the
// call timed out.
func (p *Process) abandonCall(ctx context.Context, method string) error {
	if !errors.Is(ctx.Err(), context.DeadlineExceeded) {
		return context.Cause(ctx)
	}
	err := fmt.Errorf("%s did not answer %s in time", p.name, method)
	p.cancel(err)
	return err
}

// Serve passes every notification since the program's start to handle, in order. It returns when
// handle fails, or when the program has exited and the backlog is empty. handle may use Call, and
// its context ends when the program does.
func (p *Process) Serve(handle func(context.Context, Notification) error) error {
	for {
		ended := p.ctx.Err() != nil
		n, ok := p.popBacklog()
		switch {
		case ok && !errors.Is(context.Cause(p.ctx), context.Canceled):
			if err := handle(p.ctx, n); err != nil {
				return err
			}
		case ended:
			return context.Cause(p.ctx)
		default:
			select {
			case <-p.queued:
			case <-p.ctx.Done():
			}
		}
	}
}

func (p *Process) popBacklog() (n Notification, ok bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.backlog) == 0 {
		return n, false
	}
	n = p.backlog[0]
	p.backlog[0] = Notification{} // lets the garbage collector free the params
	p.backlog = p.backlog[1:]
	p.backlogBytes -= n.size()
	return n, true
}

// handleLine routes a line of output to its pending call or to the backlog. It never blocks, so an
// unhandled notification cannot delay a response.
func (p *Process) handleLine(line []byte) {
	var resp Response
	if json.Unmarshal(line, &resp) != nil {
		resp = Response{}
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	switch n := (Notification{resp.Method, resp.Params}); {
	case resp.ID != 0 && resp.Method == "":
		if reply := p.pending[resp.ID]; reply != nil {
			delete(p.pending, resp.ID)
			reply <- resp
		}
	case p.ctx.Err() != nil: // an earlier notification may have been dropped, so later ones are too
	case p.backlogBytes+n.size() > maxBacklog:
		p.cancel(fmt.Errorf("%s sent notifications faster than they could be handled", p.name))
	default:
		p.backlog = append(p.backlog, n)
		p.backlogBytes += n.size()
		wake.Signal(p.queued)
	}
}

// lineWriter calls onLine with each non-blank line written to it, and with nil for a line that is
// too long.
type lineWriter struct {
	onLine  func([]byte)
	line    []byte
	tooLong bool
}

func (l *lineWriter) Write(data []byte) (int, error) {
	for part := range bytes.Lines(data) {
		l.tooLong = l.tooLong || len(l.line)+len(part) > channel.MaxEventBytes
		if l.tooLong {
			l.line = nil
		} else {
			l.line = append(l.line, part...)
		}
		if part[len(part)-1] != '\n' {
			break
		}
		if l.tooLong || len(bytes.TrimSpace(l.line)) > 0 {
			l.onLine(l.line)
		}
		l.line, l.tooLong = nil, false
	}
	return len(data), nil
}
