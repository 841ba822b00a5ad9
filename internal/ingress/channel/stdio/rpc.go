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
	// maxBacklog bounds the notices that wait for Serve, each of which counts for
	// noticeBytes more than its text. A program that gets further ahead is ended.
	maxBacklog  = 2 * channel.MaxEventBytes
	noticeBytes = 256
)

// Notice is a notification. It has no Method if its line was too long, or was
// not JSON-RPC.
type Notice struct {
	Method string
	Params json.RawMessage
}

func (n Notice) size() int { return noticeBytes + len(n.Method) + len(n.Params) }

// Error is a program's answer to a call that failed.
type Error struct {
	Code    int             `json:"code"`
	Message string          `json:"message"`
	Data    json.RawMessage `json:"data"`
}

func (e *Error) Error() string { return run.OneLine(e.Message, tailBytes) }

type request struct {
	Version string `json:"jsonrpc"`
	ID      int64  `json:"id"`
	Method  string `json:"method"`
	Params  any    `json:"params,omitempty"`
}

// frame is a response or a notification.
type frame struct {
	ID     int64           `json:"id"`
	Result json.RawMessage `json:"result"`
	Error  *Error          `json:"error"`
	Method string          `json:"method"`
	Params json.RawMessage `json:"params"`
}

// Call calls a method, and decodes its result unless result is nil. The error is
// an *Error if the program gave one, and a channel.Fault if the request never
// left, as with a nil Process. A program that lets ctx's deadline pass is taken
// to be stuck, and is ended.
func (p *Process) Call(ctx context.Context, method string, params, result any) error {
	if p == nil {
		return channel.Retryable(0, "the channel is not connected")
	}
	if p.life.Err() != nil {
		return channel.Harmless(context.Cause(p.life))
	}
	answer := make(chan frame, 1)
	p.mu.Lock()
	p.lastID++
	id := p.lastID
	p.calls[id] = answer
	p.mu.Unlock()
	defer func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		delete(p.calls, id)
	}()

	select {
	case p.requests <- append(run.JSON(request{"2.0", id, method, params}), '\n'):
	case <-p.life.Done():
		return channel.Harmless(context.Cause(p.life))
	case <-ctx.Done():
		return channel.Harmless(p.giveUp(ctx, method))
	}
	var f frame
	select {
	case f = <-answer:
	case <-ctx.Done():
		return p.giveUp(ctx, method)
	case <-p.life.Done():
		if len(answer) == 0 {
			return context.Cause(p.life)
		}
		f = <-answer
	}
	if f.Error != nil {
		return f.Error
	}
	if result != nil && json.Unmarshal(f.Result, result) != nil {
		return fmt.Errorf("%s's answer to %s is malformed", p.name, method)
	}
	return nil
}

func (p *Process) giveUp(ctx context.Context, method string) error {
	if !errors.Is(ctx.Err(), context.DeadlineExceeded) {
		return context.Cause(ctx)
	}
	err := fmt.Errorf("%s did not answer %s in time", p.name, method)
	p.end(err)
	return err
}

// Serve hands over each notice in order, from the program's start, until handle
// fails or the program has ended and its last notice is handled. handle may make
// calls. Its context ends with the program.
func (p *Process) Serve(handle func(context.Context, Notice) error) error {
	for {
		ended := p.life.Err() != nil
		n, ok := p.next()
		switch {
		case ok && !errors.Is(context.Cause(p.life), context.Canceled):
			if err := handle(p.life, n); err != nil {
				return err
			}
		case ended:
			return context.Cause(p.life)
		default:
			select {
			case <-p.news:
			case <-p.life.Done():
			}
		}
	}
}

func (p *Process) next() (n Notice, ok bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.backlog) == 0 {
		return n, false
	}
	n, p.backlog[0] = p.backlog[0], Notice{}
	p.backlog, p.backlogBytes = p.backlog[1:], p.backlogBytes-n.size()
	return n, true
}

// take deals with a line of output. It never waits, so that no notice holds up a response.
func (p *Process) take(line []byte) {
	var f frame
	if json.Unmarshal(line, &f) != nil {
		f = frame{}
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	switch n := (Notice{f.Method, f.Params}); {
	case f.ID != 0 && f.Method == "":
		if answer := p.calls[f.ID]; answer != nil {
			delete(p.calls, f.ID)
			answer <- f
		}
	case p.life.Err() != nil: // what follows a dropped notice must not pass it
	case p.backlogBytes+n.size() > maxBacklog:
		p.end(fmt.Errorf("%s had more to say than could be taken at once", p.name))
	default:
		p.backlog, p.backlogBytes = append(p.backlog, n), p.backlogBytes+n.size()
		wake.Up(p.news)
	}
}

// lines calls each with every line that is written to it and is not blank, and
// with nil for one that is too long.
type lines struct {
	each    func([]byte)
	line    []byte
	tooLong bool
}

func (l *lines) Write(data []byte) (int, error) {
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
			l.each(l.line)
		}
		l.line, l.tooLong = nil, false
	}
	return len(data), nil
}
