package engine

import (
	"context"
	"encoding/json"
	"strings"
	"sync"
	"time"

	"reins/internal/core/run"
	"reins/internal/core/store"
)

const (
	// shareDelay is how long streamed text gathers before it is sent to the other nodes.
	shareDelay = 25 * time.Millisecond
	// maxSharedBytes fits in a notification as base64, beside the longest run id. More text than this
	// within flushDelay reaches the other nodes when it is stored.
	maxSharedBytes = 3200
)

// sharedText is the part of a message that is not stored yet, as it is sent to other nodes. Each one
// replaces the one before, so a node that misses some, or starts to listen late, loses nothing.
type sharedText struct {
	RunID string `json:"run"`
	// The message's stored text, of Stored bytes, is in the events from Since+1 to After.
	Since  int64  `json:"since"`
	After  int64  `json:"after"`
	Stored int    `json:"stored"`
	Text   []byte `json:"text"`
}

func parseSharedText(key string) (text sharedText, ok bool) {
	ok = strings.HasPrefix(key, "{") && json.Unmarshal([]byte(key), &text) == nil
	return text, ok
}

// unsharedText has each run's latest text that the other nodes have not been sent.
type unsharedText struct {
	mu    sync.Mutex
	byRun map[string]*LiveText // nil unless a send is due or under way
}

// shareText sends a run's live text to the other nodes soon. nil withdraws text that has been stored.
func (e *Engine) shareText(runID string, live *LiveText) {
	if e.opts.HasPeers == nil || !e.opts.HasPeers() {
		return
	}
	u := &e.unshared
	u.mu.Lock()
	defer u.mu.Unlock()
	if live == nil {
		delete(u.byRun, runID)
		return
	}
	if u.byRun == nil {
		u.byRun = map[string]*LiveText{}
		time.AfterFunc(shareDelay, e.sendSharedText)
	}
	u.byRun[runID] = live
}

// sendSharedText sends all runs' new text, and again after shareDelay for as long as there is more.
func (e *Engine) sendSharedText() {
	u := &e.unshared
	u.mu.Lock()
	due := u.byRun
	u.byRun = map[string]*LiveText{}
	if len(due) == 0 {
		u.byRun = nil
	}
	u.mu.Unlock()
	if len(due) == 0 {
		return
	}
	var keys []string
	for id, live := range due {
		text := run.Head(live.Text[live.Stored:], maxSharedBytes)
		keys = append(keys, string(run.JSON(sharedText{id, live.since, live.After, live.Stored, []byte(text)})))
	}
	ctx, cancel := context.WithTimeout(context.Background(), flushDelay)
	defer cancel()
	_ = e.store.Broadcast(ctx, store.ChangedEvents, keys...) // if it is lost, the stored text follows
	time.AfterFunc(shareDelay, e.sendSharedText)
}

// publishSharedText publishes another node's live text, if its run has a listener here and the text
// follows the run's last published event.
func (e *Engine) publishSharedText(ctx context.Context, text sharedText) error {
	at, wanted := e.broker.cursorFor(text.RunID, text.After)
	if !wanted || at.seq != text.After {
		return nil
	}
	if at.run == nil {
		r, err := e.store.Run(ctx, text.RunID)
		if err != nil || r.State.Ended() {
			return err
		}
		at.run = &r
	}
	if text.Stored > 0 && (at.live == nil || at.live.since != text.Since) { // this node began to listen in mid-message
		events, err := e.store.Events(ctx, text.RunID, text.Since, int(text.After-text.Since))
		if err != nil {
			return err
		}
		for _, event := range events {
			if event.Stream == run.StreamAssistant {
				at = at.withStored(event)
			}
		}
	}
	stored := ""
	if text.Stored > 0 {
		if at.live == nil || at.stored != text.Stored {
			return nil
		}
		stored = at.live.Text[:at.stored]
	}
	at.live = remoteText(text.Since, text.After, stored, string(text.Text))
	at.stored = len(stored)
	e.broker.publishRemote(&Update{Run: at.run, Live: at.live}, at)
	return nil
}
