package hub

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"time"

	"reins/internal/core/engine"
	"reins/internal/core/run"
	"reins/internal/core/session"
	"reins/internal/core/store"
	"reins/internal/ingress/channel"
	"reins/internal/ingress/channel/markup"
)

const (
	fetchTimeout   = time.Minute // for one file
	maxQuotedBytes = 1000
)

// Receive implements channel.Inbox. While the store fails it waits, since some
// services offer a message only once.
func (c *managedChannel) Receive(ctx context.Context, m channel.Message) error {
	ids := slices.Concat([]string{m.ID, m.Chat.To, m.From.ID}, m.Groups)
	if slices.Contains(ids, "") || run.CheckName("", strings.Join(ids, "")+m.Chat.Thread, 1024) != nil {
		c.Ignore(channel.Malformed, m.ID)
		return nil
	}
	m.Time = cmp.Or(m.Time, time.Now())
	var t inbound
	var reason, about string
	err := c.retryStore(ctx, func(ctx context.Context) (err error) {
		t, reason, about, err = c.authorize(ctx, m)
		if err != nil || reason != "" && reason != reasonUnknownSender {
			return err
		}
		again, err := c.duplicateReason(ctx, t)
		if again != "" {
			reason, about = again, m.Chat.To
		}
		return err
	})
	switch {
	case err != nil:
		return err
	case reason == "":
		return c.handleMessage(ctx, t)
	}
	c.Ignore(reason, about)
	if reason != reasonUnknownSender {
		return nil
	}
	return c.retryStore(ctx, func(ctx context.Context) error { return c.requestPairing(ctx, t) })
}

// retryStore repeats one step while the store fails, so that the steps before it
// count once. A step that has begun is finished even if the connection is ending.
func (c *managedChannel) retryStore(ctx context.Context, step func(context.Context) error) error {
	return c.hub.persist(ctx, func() error { return step(context.WithoutCancel(ctx)) })
}

// handleMessage obeys a new message, or makes a run of it.
func (c *managedChannel) handleMessage(ctx context.Context, t inbound) (err error) {
	c.setToNow(&c.status.LastIn)
	id, answer := t.key, ""
	switch cmd, isCommand := parseCommand(t.Text); {
	// An owner can always stop a run, or deny what it asks.
	case (!isCommand || !t.sender.Owner) && !c.limiter.allow(t.Chat.To, t.Time):
		c.Ignore(reasonRateLimited, t.Chat.To)
		// Said seldom, so that saying it keeps no loop going.
		id = stableID("breaker", string(c.name), t.Chat.To, strconv.FormatInt(time.Now().Unix()/600, 10))
		answer = "Too many messages have come from this chat, so some were ignored. Wait a minute, and send them again."
	case isCommand:
		err = c.retryStore(ctx, func(ctx context.Context) (err error) {
			answer, err = c.runCommand(ctx, t, cmd)
			return err
		})
	default:
		err = c.submit(ctx, t)
	}
	switch code := run.CodeOf(err); {
	case code == run.CodeUnavailable, err != nil && ctx.Err() != nil:
		return err // the service may offer it again
	case code == run.CodeInternal: // offered again, it would hold up every message behind it
		c.log.Error("a message could not be taken", "err", err)
		fallthrough
	case err != nil:
		answer = "That did not work: " + markup.Literal(run.Public(err).Message)
	case answer == "":
		return nil
	}
	return c.retryStore(ctx, func(ctx context.Context) error { return c.enqueueNotice(ctx, id, t.Chat, answer) })
}

// duplicateReason gives a reason if a message is nothing new. Its key is a run's, or
// else the id of the letter that answered it.
func (c *managedChannel) duplicateReason(ctx context.Context, t inbound) (reason string, err error) {
	_, err = c.hub.store.Earlier(ctx, t.runIdentity())
	if errors.Is(err, store.ErrNotFound) {
		_, err = c.hub.store.OutboxMessage(ctx, t.key)
	}
	if !errors.Is(err, store.ErrNotFound) {
		return reasonDuplicate, err
	}
	if is, err := c.isEcho(ctx, t.Message); is || err != nil {
		return reasonEcho, err
	}
	return "", nil
}

func (t inbound) runIdentity() store.Identity {
	return store.Identity{Source: run.SourceChat, Key: t.key}
}

func (c *managedChannel) submit(ctx context.Context, t inbound) error {
	files, missing := c.fetchAttachments(ctx, t.Files)
	if len(missing) > 0 && ctx.Err() != nil {
		return context.Cause(ctx) // the service may offer it again, with its files
	}
	text := strings.TrimSpace(strings.Join(append([]string{t.Text}, missing...), "\n"))
	switch {
	case text == "" && len(files) == 0 && !t.sender.InGroup:
		c.Ignore(channel.Unsupported, t.Chat.To)
		return nil
	case text == "" && len(files) == 0:
		text = "[mentions you, and says nothing more]"
	}
	if t.sender.InGroup {
		text = cmp.Or(t.sender.Name, t.sender.ID) + ": " + text
	}
	if quoted := run.OneLine(t.Quoted, maxQuotedBytes); quoted != "" {
		text += "\n\n[In reply to: " + quoted + "]"
	}
	return c.retryStore(ctx, func(ctx context.Context) error {
		_, _, err := c.hub.opts.Engine.Submit(ctx, engine.Request{
			Identity: t.runIdentity(), SessionKey: t.session.String(), From: t.sender, Message: text, Files: files,
			Channel: string(c.name), Wish: session.RouteRequest{To: t.Chat.To, Thread: t.Chat.Thread, Account: t.account, Deliver: true},
		})
		return err
	})
}

// fetchAttachments fetches what a run may take of a message's files, and has a line for
// each of the rest, so that the agent can say what it did not get.
func (c *managedChannel) fetchAttachments(ctx context.Context, attachments []channel.Attachment) (files []run.File, missing []string) {
	remaining := run.MaxRequestBytes
	for i, a := range attachments {
		if i == run.MaxAttachments {
			return files, append(missing, fmt.Sprintf("[%d more files were left out: the limit is %d]", len(attachments)-i, i))
		}
		f, err := fetchAttachment(ctx, a, min(remaining, run.MaxAttachmentBytes))
		if err != nil {
			missing = append(missing, fmt.Sprintf("[The file %.80q could not be taken: %s]", a.Name, run.OneLine(c.hub.redact(err.Error()), 200)))
			continue
		}
		files, remaining = append(files, f), remaining-f.Size
	}
	return files, missing
}

func fetchAttachment(ctx context.Context, a channel.Attachment, limit int) (run.File, error) {
	tooLarge := fmt.Errorf("it is over the limit of %d MiB for a file, or %d MiB for a message", run.MaxAttachmentBytes>>20, run.MaxRequestBytes>>20)
	if a.Size > int64(limit) {
		return run.File{}, tooLarge
	}
	ctx, cancel := context.WithTimeout(ctx, fetchTimeout)
	defer cancel()
	body, err := a.Open(ctx)
	if err != nil {
		return run.File{}, err
	}
	defer func() { _ = body.Close() }()
	switch data, err := io.ReadAll(io.LimitReader(body, int64(limit)+1)); {
	case err != nil:
		return run.File{}, err
	case len(data) > limit:
		return run.File{}, tooLarge
	case len(data) == 0:
		return run.File{}, errors.New("it is empty")
	default:
		return run.NewFile(a.Name, a.MIME, data), nil
	}
}
