package hub

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net/url"
	"path"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/google/uuid"

	"reins/internal/core/run"
	"reins/internal/core/session"
	"reins/internal/core/store"
	"reins/internal/ingress/channel"
)

// sendWaitTimeout is how long Send waits to be able to say that a letter has arrived.
const sendWaitTimeout = 10 * time.Second

// stableID makes the same id of the same names, so that a letter is written once.
func stableID(names ...string) string {
	return uuid.NewSHA1(uuid.NameSpaceURL, run.JSON(names)).String()
}

// enqueue puts a letter in the outbox, unless it has one with that id.
func (c *managedChannel) enqueue(ctx context.Context, id, to string, contents run.Contents, files []run.File) (run.OutboxMessage, error) {
	contents.Text = c.hub.redact(contents.Text)
	msg := run.NewOutboxMessage(c.name, to, contents)
	msg.ID = id
	defer c.wakeOutbox()
	return c.hub.store.AddOutboxMessage(ctx, msg, files)
}

// enqueueNotice posts the gateway's own words. They are not worth holding a message up for.
func (c *managedChannel) enqueueNotice(ctx context.Context, id string, to channel.Address, text string) error {
	_, err := c.enqueue(ctx, id, to.To, run.Contents{Thread: to.Thread, Text: text}, nil)
	if run.CodeOf(err) == run.CodeQueueFull {
		return nil
	}
	return err
}

// Request is a message to be sent with no run behind it.
type Request struct {
	// Source and Key, if it is set, make a repeat of the request harmless.
	Source run.Source
	Key    string
	// Channel may be left out if only one is on.
	Channel    string
	To, Thread string
	Text       string
	Uploads    []run.Upload
	URLs       []string // of more files
}

// Send puts a message in the outbox. It returns once that has been sent, or has
// met its first trouble, or after ten seconds.
func (h *Hub) Send(ctx context.Context, req Request) (run.OutboxMessage, error) {
	id := run.NewID()
	if req.Key != "" {
		id = stableID("send", string(req.Source), req.Key)
	}
	if _, err := h.store.OutboxMessage(ctx, id); errors.Is(err, store.ErrNotFound) {
		if err := h.enqueueRequest(ctx, id, req); err != nil {
			return run.OutboxMessage{}, err
		}
	}
	return h.waitForDelivery(ctx, id)
}

// findEnabledOrOnly is link, but the name may be left out if only one channel is on.
func (h *Hub) findEnabledOrOnly(name string) (*managedChannel, error) {
	var on []session.Channel
	for _, s := range h.Configured() {
		on = append(on, s.Name)
	}
	switch {
	case strings.TrimSpace(name) != "":
	case len(on) == 0:
		return nil, run.Errorf(run.CodeInvalid, "no channel is configured: add one under channels in reins.yaml")
	case len(on) > 1:
		return nil, run.Errorf(run.CodeInvalid, "channel is required, since several are configured: use %s", run.Choices(on))
	default:
		name = string(on[0])
	}
	return h.findEnabled(name)
}

func (h *Hub) enqueueRequest(ctx context.Context, id string, req Request) error {
	c, err := h.findEnabledOrOnly(req.Channel)
	if err != nil {
		return err
	}
	to, err := c.traits.Target(strings.TrimSpace(req.To))
	switch {
	case err != nil:
		return run.Errorf(run.CodeInvalid, "to: %v", err)
	case len(req.Text) > run.MaxMessageBytes:
		return run.Errorf(run.CodeTooLarge, "message is over the limit of %d MiB: send the long part as an attachment", run.MaxMessageBytes>>20)
	case strings.TrimSpace(req.Text) == "" && len(req.Uploads)+len(req.URLs) == 0:
		return run.Errorf(run.CodeInvalid, "message is empty")
	case len(req.Uploads)+len(req.URLs) > run.MaxAttachments:
		return run.Errorf(run.CodeTooLarge, "there are more attachments than the limit of %d", run.MaxAttachments)
	}
	if err := errors.Join(run.CheckName("to", to, 512), run.CheckName("the thread", req.Thread, 256), run.CheckName("the idempotency key", req.Key, run.MaxKeyBytes)); err != nil {
		return err
	}
	files, err := h.loadFiles(ctx, req)
	if err == nil {
		_, err = c.enqueue(ctx, id, to, run.Contents{Thread: strings.TrimSpace(req.Thread), Text: req.Text}, files)
	}
	return err
}

// loadFiles gathers a request's files, and puts them through the leak check.
func (h *Hub) loadFiles(ctx context.Context, req Request) ([]run.File, error) {
	files, err := run.DecodeUploads(req.Uploads)
	if err != nil {
		return nil, err
	}
	remaining := run.MaxRequestBytes
	for _, address := range req.URLs {
		u, err := url.Parse(address)
		if err != nil || u.Scheme != "http" && u.Scheme != "https" {
			return nil, run.Errorf(run.CodeInvalid, "a media URL must start with https:// or http://: the gateway sends none of its own files")
		}
		f, err := fetchAttachment(ctx, channel.Attachment{Name: path.Base(u.Path), Open: func(ctx context.Context) (io.ReadCloser, error) {
			return channel.Download(ctx, h.current.Load().Fetch, address, nil)
		}}, min(remaining, run.MaxAttachmentBytes))
		if err != nil {
			return nil, run.Errorf(run.CodeInvalid, "the file from %.80s could not be taken: %v", u.Host, err)
		}
		files, remaining = append(files, f), remaining-f.Size
	}
	for i, f := range files {
		if safe := h.redact(string(f.Data)); safe != string(f.Data) && !utf8.Valid(f.Data) {
			return nil, run.Errorf(run.CodeInvalid, "%s holds a credential, and is not text from which that could be taken out", f.Name)
		} else {
			files[i].Data, files[i].Size = []byte(safe), len(safe)
		}
	}
	return files, nil
}

func (h *Hub) waitForDelivery(ctx context.Context, id string) (run.OutboxMessage, error) {
	for patience := time.After(sendWaitTimeout); ; {
		h.mu.Lock()
		changed := h.outboxSaved
		h.mu.Unlock()
		msg, err := h.OutboxMessage(ctx, id)
		if err != nil || msg.State != session.DeliveryPending || h.opts.Offline {
			return msg, err
		}
		// Only the first in a chat's line has its channel's trouble written on it.
		msg.Error = cmp.Or(msg.Error, h.channelNamed(msg.Channel).snapshot().notConnectedReason())
		if msg.Error != "" {
			return msg, nil
		}
		select {
		case <-changed:
		case <-patience:
			return msg, nil
		case <-ctx.Done():
			return msg, context.Cause(ctx)
		}
	}
}

// OutboxMessage returns a letter.
func (h *Hub) OutboxMessage(ctx context.Context, id string) (run.OutboxMessage, error) {
	msg, err := h.store.OutboxMessage(ctx, id)
	return msg, deliveryNotFound(err, id)
}

// Retry has a letter that failed, or whose fate is unknown, sent again. It
// returns as Send does.
func (h *Hub) Retry(ctx context.Context, id string) (run.OutboxMessage, error) {
	msg, err := h.store.RetryOutboxMessage(ctx, id)
	if err != nil {
		return msg, deliveryNotFound(err, id)
	}
	c := h.channelNamed(msg.Channel)
	if stale, err := c.discardIfStale(ctx, msg); stale || err != nil {
		return msg, cmp.Or[error](err, run.Errorf(run.CodeConflict, "that question no longer waits for an answer, so it was discarded"))
	}
	c.wakeOutbox()
	return h.waitForDelivery(ctx, id)
}

// Discard takes a letter that failed, or whose fate is unknown, off the list.
func (h *Hub) Discard(ctx context.Context, id string) error {
	deleted, err := h.store.DeleteOutboxMessage(ctx, id, session.DeliveryFailed, session.DeliveryUnknown)
	if deleted || err != nil {
		return err
	}
	msg, err := h.OutboxMessage(ctx, id)
	if err != nil {
		return err
	}
	return run.Errorf(run.CodeConflict, "delivery %s is %s: only a failed or unknown one can be discarded", id, msg.State)
}

func deliveryNotFound(err error, id string) error {
	if errors.Is(err, store.ErrNotFound) {
		return run.Errorf(run.CodeNotFound, "there is no delivery %.80q", id)
	}
	return err
}
