package imessage

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"time"

	"reins/internal/core/run"
	"reins/internal/ingress/channel"
	"reins/internal/ingress/channel/stdio"
)

const (
	patience      = time.Minute
	invalidParams = -32602

	settingsPane = "open System Settings, Privacy & Security, "
)

// imsg passes on what SQLite and AppleScript say, and has no codes for these.
var (
	noDiskAccess = regexp.MustCompile(`(?i)full disk access|authorization denied|unable to open database`)
	noAutomation = regexp.MustCompile(`(?i)\(-1743\)|not authori[sz]ed to send apple events`)
	notRunning   = regexp.MustCompile(`(?i)\(-600\)|isn.t running|can.t get (service|account)`)
	noSuchChat   = regexp.MustCompile(`(?i)can.t get (chat|buddy|participant)|chat not found`)
)

// refusal is an error that imsg answered with.
type refusal struct {
	code int
	text string
	// harmless says that imsg knows that nothing was sent. Older versions never do.
	harmless bool
}

func (r *refusal) Error() string { return r.text }

func call(ctx context.Context, p *stdio.Process, method string, params, result any) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	err := p.Call(ctx, method, params, result)
	if e, ok := errors.AsType[*stdio.Error](err); ok {
		return refusalOf(e)
	}
	return err
}

// refusalOf finds the cause, which is in the error's data as text or as an object.
func refusalOf(e *stdio.Error) *refusal {
	var data struct {
		Detail    string `json:"detail"`
		RetrySafe bool   `json:"retry_safe"`
	}
	if json.Unmarshal(e.Data, &data) != nil {
		_ = json.Unmarshal(e.Data, &data.Detail)
	}
	text := strings.Join(strings.Fields("imsg: "+e.Error()+": "+data.Detail), " ")
	return &refusal{e.Code, run.Clip(strings.TrimSuffix(text, ":"), 400), data.RetrySafe}
}

// explain says how to grant a permission that is missing.
func explain(err error) error {
	switch {
	case noDiskAccess.MatchString(err.Error()):
		return channel.Retryable(0, "imsg cannot read the database of Messages: %sFull Disk Access, add the app that starts the gateway, and start it again", settingsPane)
	case noAutomation.MatchString(err.Error()):
		return channel.Retryable(0, "imsg may not control Messages: %sAutomation, and allow Messages for the app that starts the gateway", settingsPane)
	}
	return err
}

func sendFault(err error) error {
	r, answered := errors.AsType[*refusal](err)
	switch {
	case !answered:
		return err
	case r.code == invalidParams, noSuchChat.MatchString(r.text):
		return channel.Refused("%w", r)
	case notRunning.MatchString(r.text):
		return channel.Harmless(fmt.Errorf("open Messages, and check that it is signed in: %w", r))
	case r.harmless:
		return channel.Harmless(explain(r))
	}
	return explain(r)
}
