package cli

import (
	"context"
	"encoding/base64"
	"fmt"
	"io"
	"mime"
	"os"
	"path/filepath"
	"strings"
	"time"

	"reins/client"
	"reins/internal/model"
	"reins/internal/roster"
	"reins/internal/run"
	"reins/internal/session"
)

type runCmd struct {
	Message []string `arg:"" help:"What to say; - reads it from standard input."`
	Agent   string   `help:"The agent. Default: main, or echo while no model is set up."`
	Session string   `help:"Continue this conversation, such as main. Default: a new one." placeholder:"KEY"`
	Label   string   `help:"A label for the session."`
	Attach  []string `help:"Attach a file; may be repeated." sep:"none" placeholder:"FILE"`
	Expect  string   `help:"The answer that must follow the reply's last FINAL_ANSWER:." placeholder:"ANSWER"`
	Check   string   `help:"A check from the config that the reply must pass." placeholder:"NAME"`
	Deliver bool     `help:"Also send the reply to a chat."`
	Channel string   `help:"The chat service to deliver to. Default: the session's last."`
	To      string   `help:"The recipient there."`
	Detach  bool     `help:"Print the run's id and do not wait."`
}

func (r runCmd) Run(e *env) error {
	req, err := unlessInterrupted(e.ctx, func() (client.RunRequest, error) { return r.request(e) })
	if err != nil {
		return err
	}
	c, err := e.connect()
	if err != nil {
		return err
	}
	if req.Agent == "" && !strings.HasPrefix(strings.ToLower(req.SessionKey), "agent:") && lacksModel(e.ctx, c) {
		req.Agent = roster.EchoAgent
		e.sayf("no model is set up, so the echo agent answers. For a real one, %s", model.SetupHint)
	}
	if e.ctx.Err() != nil {
		return context.Cause(e.ctx)
	}
	// An interrupt must not leave it unknown whether there is a run to cancel.
	accepted, err := c.Submit(context.WithoutCancel(e.ctx), req)
	if err != nil {
		return err
	}
	if r.Detach {
		if e.local.isOwn() {
			e.sayf("no gateway is running, so the run waits for `reins serve` or `reins runs follow`")
		}
		return e.show(accepted, func() { e.printf("%s\n", accepted.ID) })
	}
	if err = e.follow(c, accepted.ID); e.ctx.Err() == nil {
		return err
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(e.ctx), 15*time.Second)
	defer cancel()
	if _, err := c.Cancel(ctx, accepted.ID); err != nil {
		return fmt.Errorf("run %s could not be cancelled: %w", accepted.ID, err)
	}
	return e.conclude(ctx, c, accepted.ID)
}

// unlessInterrupted returns what read does, or gives it up when ctx ends. A read
// of a terminal or a pipe cannot be stopped, and ends with the process.
func unlessInterrupted[T any](ctx context.Context, read func() (T, error)) (none T, _ error) {
	var v T
	done := make(chan error, 1)
	go func() {
		var err error
		v, err = read()
		done <- err
	}()
	select {
	case err := <-done:
		return v, err
	case <-ctx.Done():
		return none, context.Cause(ctx)
	}
}

func (r runCmd) request(e *env) (client.RunRequest, error) {
	req := client.RunRequest{Message: strings.Join(r.Message, " "), Agent: r.Agent, SessionKey: r.Session, Deliver: r.Deliver, Channel: r.Channel, To: r.To}
	req.Label, req.ExpectedAnswer, req.Check = r.Label, r.Expect, r.Check
	if req.Message == "-" {
		text, err := io.ReadAll(io.LimitReader(e.stdin, run.MaxMessageBytes+1))
		if err != nil {
			return req, fmt.Errorf("read standard input: %w", err)
		}
		if len(text) > run.MaxMessageBytes {
			return req, usagef("the message is over the limit of %d MiB: send it with --attach", run.MaxMessageBytes>>20)
		}
		req.Message = strings.TrimRight(string(text), "\r\n")
	}
	size := len(req.Message)
	for _, path := range r.Attach {
		data, err := readAttachment(path)
		if err != nil {
			return req, usageError{err}
		}
		kind, _, _ := strings.Cut(mime.TypeByExtension(filepath.Ext(path)), ";")
		req.Attachments = append(req.Attachments, client.Attachment{Name: filepath.Base(path), MIME: kind, DataBase64: base64.StdEncoding.EncodeToString(data)})
		if size += base64.StdEncoding.EncodedLen(len(data)); size > run.MaxRequestBytes {
			return req, usagef("the attachments are over the limit of %d MiB as base64: send fewer", run.MaxRequestBytes>>20)
		}
	}
	return req, nil
}

func readAttachment(path string) ([]byte, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = f.Close() }()
	data, err := io.ReadAll(io.LimitReader(f, run.MaxAttachmentBytes+1))
	if len(data) > run.MaxAttachmentBytes {
		return nil, fmt.Errorf("%s is over the limit of %d MiB", path, run.MaxAttachmentBytes>>20)
	}
	return data, err
}

// lacksModel reports whether the default agent needs a model and has none. Any
// error is left for the run's own request to report.
func lacksModel(ctx context.Context, c *client.Client) bool {
	if list, err := c.Models(ctx); err != nil || len(list.Models) > 0 {
		return false
	}
	agent, err := c.Agent(ctx, session.DefaultAgent)
	return err == nil && agent.Runtime == string(run.RuntimeBuiltin)
}
