package signal

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"mime"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"reins/internal/core/run"
	"reins/internal/ingress/channel"
	"reins/internal/ingress/channel/markup"
)

// chat is the parameters that name an account's chat.
type chat struct {
	Account   string   `json:"account"`
	Recipient []string `json:"recipient,omitempty"`
	Group     string   `json:"groupId,omitempty"`
}

func (a *adapter) chat(to string) chat {
	if id, is := strings.CutPrefix(to, groupMark); is {
		return chat{Account: a.account, Group: id}
	}
	return chat{Account: a.account, Recipient: []string{to}}
}

// Typing implements channel.Adapter.
func (a *adapter) Typing(ctx context.Context, to channel.Address) error {
	if to.To == a.account { // Note to Self has no indicator
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, 15*time.Second)
	defer cancel()
	return a.call(ctx, "sendTyping", a.chat(to.To), nil)
}

var styles = map[markup.Style]string{
	markup.Bold: "BOLD", markup.Italic: "ITALIC", markup.Strike: "STRIKETHROUGH", markup.Code: "MONOSPACE", markup.Block: "MONOSPACE",
}

// Send implements channel.Adapter.
func (a *adapter) Send(ctx context.Context, p channel.Post) (string, error) {
	params := struct {
		chat
		Message     string   `json:"message"`
		Styles      []string `json:"textStyle,omitempty"`
		Attachments []string `json:"attachments,omitempty"`
	}{chat: a.chat(p.To), Message: p.Text}
	for _, r := range p.Ranges {
		if name := styles[r.Style]; name != "" {
			params.Styles = append(params.Styles, fmt.Sprintf("%d:%d:%s", r.Offset, r.Length, name))
		}
	}
	if p.File != nil {
		params.Attachments = []string{dataURI(*p.File)}
	}

	var r receipt
	err := a.call(ctx, "send", params, &r)
	if e, is := errors.AsType[*rpcError](err); is {
		r = e.Data.Response
		if len(r.Results) == 0 {
			return "", e.classify()
		}
	} else if err != nil {
		return "", err
	}
	// To send again for a few of a group would give all the others a second copy.
	failed := slices.DeleteFunc(slices.Clone(r.Results), func(o outcome) bool { return o.Type == "SUCCESS" })
	if n := len(failed); n > 0 && n == len(r.Results) {
		return "", fault(failed)
	} else if n > 0 {
		a.log.Warn("a message reached only part of a group", "to", p.To, "missed", n, "members", len(r.Results), "err", failed[0].Type)
	}
	return strconv.FormatInt(r.Timestamp, 10), nil
}

// dataURI puts a file into a request, so that the daemon needs no way to our disk.
func dataURI(f run.File) string {
	kind, _, err := mime.ParseMediaType(f.MIME)
	if err != nil || !strings.Contains(kind, "/") {
		kind = "application/octet-stream"
	}
	name := strings.ReplaceAll(url.QueryEscape(f.Name), "+", "%20")
	return "data:" + kind + ";filename=" + name + ";base64," + base64.StdEncoding.EncodeToString(f.Data)
}

// receipt says how a send went. It comes as a result, or within an error.
type receipt struct {
	Timestamp int64     `json:"timestamp"`
	Results   []outcome `json:"results"`
}

// outcome is how a send went for one recipient.
type outcome struct {
	Type       string `json:"type"`
	RetryAfter int    `json:"retryAfterSeconds"`
}

// fault classifies a send that reached nobody. It is hopeless only if it is so for all.
func fault(failed []outcome) error {
	find := func(kind string) int { return slices.IndexFunc(failed, func(o outcome) bool { return o.Type == kind }) }
	switch i := find("RATE_LIMIT_FAILURE"); {
	case i >= 0:
		return rateLimited(failed[i].RetryAfter)
	case find("NETWORK_FAILURE") >= 0:
		// It may, rarely, have left. But to count it as sent would lose every reply made while offline.
		return channel.Retryable(0, "signal-cli cannot reach Signal")
	case find("IDENTITY_FAILURE") >= 0:
		return channel.Refused("the recipient's safety number has changed: check it, accept it with signal-cli's trust command, and retry")
	case find("UNREGISTERED_FAILURE") >= 0:
		return channel.Refused("the recipient is not on Signal")
	}
	return channel.Refused("signal-cli says: %.80s", failed[0].Type)
}

func rateLimited(seconds int) error {
	if seconds <= 0 {
		seconds = 60
	}
	return channel.Retryable(time.Duration(min(seconds, 1e6))*time.Second, "Signal is limiting this account: if that lasts, see signal-cli's submitRateLimitChallenge command")
}

// classify classifies a send that failed before it had an outcome for anybody.
func (e *rpcError) classify() error {
	switch {
	case e.Code == codeRateLimit:
		return rateLimited(0)
	case e.Code == codeIO, e.Code == codeWrongParams, e.Code == codeNoMethod,
		strings.HasPrefix(e.Message, "Failed to send message:"): // an upload failed, or the device has been unlinked
		return channel.Retryable(0, "%w", e)
	case e.Code == codeUser, e.Code == codeBadRequest:
		return channel.Refused("%w", e)
	}
	return e
}
