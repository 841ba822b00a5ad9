package hub

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"reins/internal/core/run"
	"reins/internal/core/session"
	"reins/internal/core/store"
	"reins/internal/ingress/channel"
)

const (
	sendTimeout = time.Minute
	// maxTextBytes is the most that is sent as messages. More goes as a file.
	maxTextBytes = 64 << 10
)

// deliver sends what is left of a letter, up to its first trouble.
//
// "Sending" is on disk before each send, so one whose outcome nobody saw, after
// a crash or a broken connection, is known for that. It is repeated freely while
// the service would drop a repeat. Otherwise it is repeated once, and the letter
// ends as unknown.
func (c *managedChannel) deliver(ctx context.Context, msg run.OutboxMessage) error {
	if stale, err := c.discardIfStale(ctx, msg); stale || err != nil {
		return err
	}
	var posts []channel.Post
	// A letter outlives the process, so a panic here would come again at every start.
	err := c.callSafely(func() (err error) {
		posts, err = c.buildPosts(msg)
		return err
	})
	if err != nil {
		return c.markFailed(ctx, msg, err.Error())
	}
	for t := &msg.DeliveryProgress; t.Done < len(posts); *t = (run.DeliveryProgress{Done: t.Done + 1, Unsure: t.Unsure, MessageID: t.MessageID}) {
		if t.Sending {
			t.Doubts++
		}
		if t.Doubts == 0 {
			t.Since = run.Now()
		} else if time.Since(t.Since) >= c.traits.Dedupes {
			t.Unsure = true
			if t.Doubts > 1 {
				continue
			}
		}
		post, err := c.preparePost(ctx, msg, posts[t.Done])
		if errors.Is(err, store.ErrNotFound) {
			return c.markFailed(ctx, msg, "a file that was to be sent has been deleted with its session")
		}
		t.Sending = true
		if err == nil {
			err = c.save(ctx, msg)
		}
		if err != nil {
			return err
		}
		id, err := c.sendPost(ctx, post)
		if err != nil {
			return c.recordSendFailure(ctx, msg, err)
		}
		t.MessageID = run.Head(id, 256)
		c.setToNow(&c.status.LastOut)
	}
	msg.State = session.DeliverySent
	if msg.Unsure {
		msg.State, msg.Error = session.DeliveryUnknown, "a send was cut off and repeated, so a message may have arrived twice, or not at all"
	}
	return c.save(ctx, msg)
}

// discardIfStale drops the question of an approval that no longer waits for an answer.
func (c *managedChannel) discardIfStale(ctx context.Context, msg run.OutboxMessage) (bool, error) {
	if msg.Approval == "" {
		return false, nil
	}
	a, err := c.hub.store.Approval(ctx, msg.Approval)
	if a.State == run.Pending || err != nil && !errors.Is(err, store.ErrNotFound) {
		return false, err
	}
	_, err = c.hub.store.DeleteOutboxMessage(ctx, msg.ID, session.DeliveryPending)
	return true, err
}

// buildPosts makes a letter's messages, the same ones each time. Files are not yet loaded.
func (c *managedChannel) buildPosts(msg run.OutboxMessage) (posts []channel.Post, err error) {
	to, err := c.traits.Target(msg.To)
	if err != nil {
		return nil, err
	}
	var files []run.File
	if len(msg.Text) > maxTextBytes {
		files = append(files, run.NewFile("reply.md", "text/markdown", []byte(msg.Text)))
		msg.Text = fmt.Sprintf("The reply is %d KiB long, so it comes as a file.", len(msg.Text)>>10)
	}
	for _, piece := range c.traits.Format.Pieces(msg.Text) {
		posts = append(posts, channel.Post{Piece: piece})
	}
	if msg.Approval != "" && c.traits.Buttons {
		posts[len(posts)-1].Buttons = approvalButtons(msg.Approval)
	}
	for _, info := range msg.Files {
		files = append(files, run.File{FileInfo: info})
	}
	for _, f := range files {
		posts = append(posts, channel.Post{File: &f})
	}
	for i := range posts {
		// A retry by hand has a new time, and so is not taken for a repeat.
		key := stableID(msg.ID, strconv.FormatInt(msg.CreatedAt.UnixMilli(), 10), strconv.Itoa(i))
		posts[i].Address, posts[i].Key = channel.Address{To: to, Thread: msg.Thread}, strings.ReplaceAll(key, "-", "")[:24]
	}
	return posts, nil
}

// preparePost loads a post's file, and has its echo expected.
func (c *managedChannel) preparePost(ctx context.Context, msg run.OutboxMessage, p channel.Post) (_ channel.Post, err error) {
	if p.File != nil && p.File.Data == nil {
		p.File = &run.File{FileInfo: p.File.FileInfo}
		p.File.Data, err = c.hub.store.File(ctx, msg.FilesOf, p.File.ID)
		if err != nil {
			return p, err
		}
	}
	return p, c.recordEcho(ctx, p)
}

func (c *managedChannel) sendPost(ctx context.Context, p channel.Post) (id string, err error) {
	if ctx.Err() != nil {
		return "", channel.Retryable(0, "the gateway was stopping")
	}
	ctx, cancel := context.WithTimeout(ctx, sendTimeout)
	defer cancel()
	err = c.callSafely(func() (err error) {
		id, err = c.adapter.Send(ctx, p)
		return err
	})
	return id, err
}

// recordSendFailure records a send's failure.
func (c *managedChannel) recordSendFailure(ctx context.Context, msg run.OutboxMessage, err error) error {
	failure, known := errors.AsType[*channel.Fault](err)
	msg.Sending, msg.Error = !known, run.OneLine(c.hub.redact(err.Error()), 500)
	if known && failure.Final {
		return c.markFailed(ctx, msg, msg.Error)
	}
	if msg.Failures == 0 {
		c.log.Warn("a delivery will be tried again", "delivery", msg.ID, "err", msg.Error)
	}
	msg.DueAt = time.Now().Add(retryDelay(msg.Failures, failure) + time.Millisecond) // the store rounds down
	msg.Failures++
	return c.save(ctx, msg)
}
