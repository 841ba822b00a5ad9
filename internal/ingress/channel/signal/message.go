package signal

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"path"
	"slices"
	"strings"
	"time"
	"unicode/utf16"

	"reins/internal/ingress/channel"
)

// Signal's own reasons for ignoring an event.
const (
	otherAccount = "for another account"
	undecrypted  = "signal-cli could not decrypt it"
)

type event struct {
	Account   string    `json:"account"`
	Envelope  *envelope `json:"envelope"`
	Exception *struct{} `json:"exception"`
}

type envelope struct {
	Number   string    `json:"sourceNumber"`
	UUID     string    `json:"sourceUuid"`
	Name     string    `json:"sourceName"`
	Sent     int64     `json:"timestamp"` // by the sender's clock; with the sender, it identifies the message
	Received int64     `json:"serverReceivedTimestamp"`
	Data     *content  `json:"dataMessage"`
	Edit     *struct{} `json:"editMessage"`
	Sync     struct {
		// Sent is what the account has sent from another of its devices.
		Sent *content `json:"sentMessage"`
	} `json:"syncMessage"`
}

type content struct {
	ToNumber string    `json:"destinationNumber"`
	ToUUID   string    `json:"destinationUuid"`
	Text     string    `json:"message"`
	Mentions []mention `json:"mentions"`
	ViewOnce bool      `json:"viewOnce"`
	Group    *struct {
		ID string `json:"groupId"`
	} `json:"groupInfo"`
	Quote struct {
		Sent     int64     `json:"id"` // the quoted message's timestamp
		Author   string    `json:"authorNumber"`
		Text     string    `json:"text"`
		Mentions []mention `json:"mentions"`
	} `json:"quote"`
	Attachments []attachment `json:"attachments"`
}

// mention names the person that a placeholder in the text stands for. Start and Length are in
// UTF-16 units.
type mention struct {
	Number string `json:"number"`
	Start  int    `json:"start"`
	Length int    `json:"length"`
}

type attachment struct {
	ID   string `json:"id"`
	Name string `json:"filename"`
	MIME string `json:"contentType"`
	Size int64  `json:"size"`
}

// listener is the state of one call of Listen.
type listener struct {
	*adapter
	in     channel.Inbox
	people personIDs
}

// handleEvent passes an event to the inbox and reports whether it was a message. Receipts, typing
// indicators and the like are dropped without being counted as ignored.
func (l *listener) handleEvent(ctx context.Context, data []byte) (bool, error) {
	var e event
	switch err := json.Unmarshal(data, &e); {
	case err != nil || e.Envelope == nil:
		l.in.Ignore(channel.Malformed, "")
	case e.Account != "" && e.Account != l.account:
		l.in.Ignore(otherAccount, e.Account)
	case e.Envelope.Data != nil || e.Envelope.Sync.Sent != nil:
		return true, channel.IgnoreOnPanic(l.in, e.Envelope.sender(), func() error { return l.receive(ctx, e.Envelope) })
	case e.Exception != nil:
		l.in.Ignore(undecrypted, e.Envelope.sender())
	case e.Envelope.Edit != nil:
		l.in.Ignore(channel.Unsupported, e.Envelope.sender())
	}
	return false, nil
}

func (e *envelope) sender() string { return cmp.Or(e.Number, e.UUID) }

// isValid reports whether the envelope's ids can be replied to, and whether a message that claims
// to come from another of the account's devices has the account as its sender.
func (e *envelope) isValid(c *content, account string) bool {
	return e.Sent > 0 && e.sender() != "" && (e.Data != nil || e.Number == account) &&
		(e.Number == "" || phonePattern.MatchString(e.Number)) && (e.UUID == "" || uuidPattern.MatchString(e.UUID)) &&
		(c.Group == nil || isGroupID(c.Group.ID))
}

func (l *listener) receive(ctx context.Context, e *envelope) (err error) {
	c := cmp.Or(e.Data, e.Sync.Sent)
	switch {
	case !e.isValid(c, l.account):
		l.in.Ignore(channel.Malformed, e.sender())
		return nil
	case c.ViewOnce, c.Text == "" && len(c.Attachments) == 0: // such as a reaction or a sticker
		l.in.Ignore(channel.Unsupported, e.sender())
		return nil
	}
	m := channel.Message{
		ID: fmt.Sprint(e.Sent, ":", cmp.Or(e.UUID, e.Number)), Time: time.UnixMilli(cmp.Or(e.Received, e.Sent)),
		Chat: channel.Address{To: e.sender()}, FromSelf: e.Number == l.account,
	}
	switch {
	case c.Group != nil:
		m.Chat.To = groupPrefix + c.Group.ID
		m.Groups = []string{c.Group.ID}
	case e.Data != nil: // a direct message, whose chat is its sender
	case c.ToNumber == l.account || c.ToUUID == e.UUID && e.UUID != "": // Note to Self
		m.FromSelf = false
	default: // the account wrote to somebody from another device
		m.Chat.To = cmp.Or(c.ToNumber, c.ToUUID)
	}
	m.From, err = l.people.identify(ctx, l.state, e.Number, e.UUID, c.Group == nil)
	if err != nil {
		return err
	}
	m.From.Name = e.Name
	m.Text = expandMentions(c.Text, c.Mentions, l.account)
	m.Quoted = expandMentions(c.Quote.Text, c.Quote.Mentions, l.account)
	if c.Quote.Sent != 0 {
		m.ReplyTo = fmt.Sprint(c.Quote.Sent)
	}
	m.Addressed = c.Quote.Author == l.account || slices.ContainsFunc(c.Mentions, func(m mention) bool { return m.Number == l.account })
	for _, a := range c.Attachments {
		m.Files = append(m.Files, l.attachment(a))
	}
	return l.in.Receive(ctx, m)
}

// expandMentions replaces each mention's placeholder with the person's number, and removes mentions
// of the account.
func expandMentions(text string, mentions []mention, account string) string {
	slices.SortFunc(mentions, func(a, b mention) int { return cmp.Compare(a.Start, b.Start) })
	units := utf16.Encode([]rune(text))
	at := 0
	var out strings.Builder
	for _, m := range mentions {
		if m.Start < at || m.Length <= 0 || m.Length > len(units)-m.Start {
			continue
		}
		out.WriteString(string(utf16.Decode(units[at:m.Start])))
		at = m.Start + m.Length
		if m.Number != account {
			out.WriteString("@" + cmp.Or(m.Number, "somebody"))
		} else if at < len(units) && units[at] == ' ' {
			at++
		}
	}
	return strings.TrimSpace(out.String() + string(utf16.Decode(units[at:])))
}

// attachment returns a file that is fetched through the daemon's API, so no shared disk is needed.
func (a *adapter) attachment(f attachment) channel.Attachment {
	open := func(ctx context.Context) (io.ReadCloser, error) {
		var result struct {
			Data []byte `json:"data"`
		}
		params := struct {
			Account string `json:"account"`
			ID      string `json:"id"`
		}{a.account, f.ID}
		if err := a.call(ctx, "getAttachment", params, &result); err != nil {
			return nil, err
		}
		return io.NopCloser(bytes.NewReader(result.Data)), nil
	}
	// A photo has no name, but its id ends in an extension.
	return channel.Attachment{Name: cmp.Or(f.Name, "attachment"+path.Ext(f.ID)), MIME: f.MIME, Size: f.Size, Open: open}
}
