// Package whatsapp is the adapter for WhatsApp. The gateway is a linked device of
// a personal account, by way of the program reins-whatsapp; see package wire.
package whatsapp

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"time"

	"reins/internal/core/session"
	"reins/internal/ingress/channel"
	"reins/internal/ingress/channel/markup"
	"reins/internal/ingress/channel/stdio"
	"reins/internal/ingress/channel/whatsapp/wire"
)

const (
	programName = "reins-whatsapp"
	installHint = "in a copy of Reins's source, run `go -C cmd/reins-whatsapp install`, and put the program beside reins or on PATH"
	// callTimeout is for a call that the program bounds more tightly itself.
	callTimeout = time.Minute

	personSuffix = "@s.whatsapp.net"
	groupSuffix  = "@g.us"
	lidSuffix    = "@lid"
)

// Settings are channels.whatsapp in the config file.
type Settings struct {
	channel.Rules
	// Command starts reins-whatsapp.
	Command []string `json:"command"`
}

// Secrets implements channel.Config. The account's keys never enter the gateway.
func (s Settings) Secrets() []string { return nil }

// Open implements channel.Config.
func (s Settings) Open(env channel.Env) (channel.Adapter, error) {
	command, err := stdio.Command(s.Command, programName)
	if err != nil {
		return nil, err
	}
	return &adapter{command: command, dir: env.Dir}, nil
}

type adapter struct {
	command []string
	dir     string
	// connected is the process that Listen has connected, if any.
	connected atomic.Pointer[stdio.Process]
}

func (a *adapter) Traits() channel.Traits {
	return channel.Traits{
		Label: "WhatsApp", Format: markup.Format{Syntax: markup.WhatsApp, Limit: 4000},
		Personal: true, Dedupes: 24 * time.Hour, TypingLasts: 10 * time.Second,
		Person: parsePerson, Group: parseGroup, Target: parseTarget, Direct: func(person string) string { return person },
	}
}

func parseTarget(text string) (string, error) {
	const maxDigits = 15 // of E.164
	address, valid := session.WhatsAppAddress(text)
	switch {
	case strings.HasSuffix(text, lidSuffix):
		return "", fmt.Errorf("%.80q is a LID, whose digits are not a phone number: use the number, like +15550100001", text)
	case !valid || address[0] == '+' && (address[1] == '0' || len(address) > 1+maxDigits):
		return "", fmt.Errorf("%.80q is not a WhatsApp address: use a number with its country code, like +15550100001, or a group id, like 120363000000000001@g.us", text)
	}
	return address, nil
}

func parsePerson(text string) (string, error) {
	address, err := parseTarget(text)
	if strings.HasSuffix(address, groupSuffix) {
		return "", fmt.Errorf("%.80q is a group: list it under groups", text)
	}
	return address, err
}

func parseGroup(text string) (string, error) {
	if address, _ := parseTarget(text); strings.HasSuffix(address, groupSuffix) {
		return address, nil
	}
	return "", fmt.Errorf("%.80q is not a WhatsApp group id, like 120363000000000001@g.us: `reins channels status` shows that of a group which is not listed", text)
}

// toJID is WhatsApp's own form of a target.
func toJID(target string) string {
	if digits, ok := strings.CutPrefix(target, "+"); ok {
		return digits + personSuffix
	}
	return target
}

// start returns a process that has opened its store.
func (a *adapter) start(ctx context.Context) (*stdio.Process, error) {
	command := append([]string{locateProgram(a.command[0])}, a.command[1:]...)
	p, err := stdio.Program{Command: command, Install: installHint}.Start(ctx)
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

// locateProgram prefers the reins-whatsapp beside the gateway to one on PATH.
func locateProgram(name string) string {
	if self, err := os.Executable(); err == nil && name == programName {
		if beside, err := exec.LookPath(filepath.Join(filepath.Dir(self), name)); err == nil {
			return beside
		}
	}
	return name
}

func call(ctx context.Context, p *stdio.Process, method string, params, result any) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	return classifyError(p.Call(ctx, method, params, result))
}

// classifyError puts the program's errors in the hub's terms.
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
		_ = json.Unmarshal(e.Data, &wait) // there may be none
		return channel.Retryable(time.Duration(wait.Seconds)*time.Second, "%w", e)
	case wire.CodeUnlinked:
		return channel.Retryable(0, "%w, so %w", e, channel.ErrUnlinked)
	}
	return e
}

func (a *adapter) Send(ctx context.Context, p channel.Post) (string, error) {
	// This is the form of the ids that WhatsApp's web client makes.
	post := wire.Post{ID: "3EB0" + strings.ToUpper(p.Key[:18]), To: toJID(p.To), Text: p.Text}
	if p.File != nil {
		post.File = &wire.File{Name: p.File.Name, MIME: p.File.MIME, Data: p.File.Data}
	}
	return post.ID, call(ctx, a.connected.Load(), wire.MethodSend, post, nil)
}

func (a *adapter) Typing(ctx context.Context, to channel.Address) error {
	return call(ctx, a.connected.Load(), wire.MethodTyping, wire.Post{To: toJID(to.To)}, nil)
}
