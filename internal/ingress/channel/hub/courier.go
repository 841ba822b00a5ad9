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
func (l *link) deliver(ctx context.Context, letter run.OutboxMessage) error {
	if stale, err := l.isStale(ctx, letter); stale || err != nil {
		return err
	}
	var posts []channel.Post
	// A letter outlives the process, so a panic here would come again at every start.
	err := l.shielded(func() (err error) {
		posts, err = l.posts(letter)
		return err
	})
	if err != nil {
		return l.fail(ctx, letter, err.Error())
	}
	for t := &letter.DeliveryProgress; t.Done < len(posts); *t = (run.DeliveryProgress{Done: t.Done + 1, Unsure: t.Unsure, MessageID: t.MessageID}) {
		if t.Sending {
			t.Doubts++
		}
		if t.Doubts == 0 {
			t.Since = run.Now()
		} else if time.Since(t.Since) >= l.traits.Dedupes {
			t.Unsure = true
			if t.Doubts > 1 {
				continue
			}
		}
		post, err := l.prepare(ctx, letter, posts[t.Done])
		if errors.Is(err, store.ErrNotFound) {
			return l.fail(ctx, letter, "a file that was to be sent has been deleted with its session")
		}
		t.Sending = true
		if err == nil {
			err = l.save(ctx, letter)
		}
		if err != nil {
			return err
		}
		id, err := l.send(ctx, post)
		if err != nil {
			return l.setBack(ctx, letter, err)
		}
		t.MessageID = run.Head(id, 256)
		l.stamp(&l.status.LastOut)
	}
	letter.State = session.DeliverySent
	if letter.Unsure {
		letter.State, letter.Error = session.DeliveryUnknown, "a send was cut off and repeated, so a message may have arrived twice, or not at all"
	}
	return l.save(ctx, letter)
}

// isStale drops the question of an approval that no longer waits for an answer.
func (l *link) isStale(ctx context.Context, letter run.OutboxMessage) (bool, error) {
	if letter.Approval == "" {
		return false, nil
	}
	a, err := l.hub.store.Approval(ctx, letter.Approval)
	if a.State == run.Pending || err != nil && !errors.Is(err, store.ErrNotFound) {
		return false, err
	}
	_, err = l.hub.store.DeleteOutboxMessage(ctx, letter.ID, session.DeliveryPending)
	return true, err
}

// posts makes a letter's messages, the same ones each time. Files are not yet loaded.
func (l *link) posts(letter run.OutboxMessage) (posts []channel.Post, err error) {
	to, err := l.traits.Target(letter.To)
	if err != nil {
		return nil, err
	}
	var files []run.File
	if len(letter.Text) > maxTextBytes {
		files = append(files, run.NewFile("reply.md", "text/markdown", []byte(letter.Text)))
		letter.Text = fmt.Sprintf("The reply is %d KiB long, so it comes as a file.", len(letter.Text)>>10)
	}
	for _, piece := range l.traits.Format.Pieces(letter.Text) {
		posts = append(posts, channel.Post{Piece: piece})
	}
	if letter.Approval != "" && l.traits.Buttons {
		posts[len(posts)-1].Buttons = buttons(letter.Approval)
	}
	for _, info := range letter.Files {
		files = append(files, run.File{FileInfo: info})
	}
	for _, f := range files {
		posts = append(posts, channel.Post{File: &f})
	}
	for i := range posts {
		// A retry by hand has a new time, and so is not taken for a repeat.
		key := letterID(letter.ID, strconv.FormatInt(letter.CreatedAt.UnixMilli(), 10), strconv.Itoa(i))
		posts[i].Address, posts[i].Key = channel.Address{To: to, Thread: letter.Thread}, strings.ReplaceAll(key, "-", "")[:24]
	}
	return posts, nil
}

// prepare loads a post's file, and has its echo expected.
func (l *link) prepare(ctx context.Context, letter run.OutboxMessage, p channel.Post) (_ channel.Post, err error) {
	if p.File != nil && p.File.Data == nil {
		p.File = &run.File{FileInfo: p.File.FileInfo}
		p.File.Data, err = l.hub.store.File(ctx, letter.FilesOf, p.File.ID)
		if err != nil {
			return p, err
		}
	}
	return p, l.expectEcho(ctx, p)
}

func (l *link) send(ctx context.Context, p channel.Post) (id string, err error) {
	if ctx.Err() != nil {
		return "", channel.Retryable(0, "the gateway was stopping")
	}
	ctx, cancel := context.WithTimeout(ctx, sendTimeout)
	defer cancel()
	err = l.shielded(func() (err error) {
		id, err = l.adapter.Send(ctx, p)
		return err
	})
	return id, err
}

// setBack records a send's failure.
func (l *link) setBack(ctx context.Context, letter run.OutboxMessage, err error) error {
	fault, known := errors.AsType[*channel.Fault](err)
	letter.Sending, letter.Error = !known, run.OneLine(l.hub.redact(err.Error()), 500)
	if known && fault.Final {
		return l.fail(ctx, letter, letter.Error)
	}
	if letter.Failures == 0 {
		l.log.Warn("a delivery will be tried again", "delivery", letter.ID, "err", letter.Error)
	}
	letter.DueAt = time.Now().Add(pause(letter.Failures, fault) + time.Millisecond) // the store rounds down
	letter.Failures++
	return l.save(ctx, letter)
}
