package rpc

import (
	"context"
	"slices"
	"sync"

	"reins/internal/core/engine"
	"reins/internal/core/run"
	"reins/internal/core/store"
)

// maxRepeats bounds the requests of one connection that wait for the same run.
const maxRepeats = 64

// pendingResponse is the response still to be sent for a request that started a run. Either the
// request's goroutine or the relay goroutine may be first to learn that the run exists, and the
// first one sends the ack.
type answer struct {
	id    string
	ack   func(r run.Run, fresh bool) any
	final bool // a final response follows the ack
	acked sync.Once
}

type attachment struct {
	Content string `json:"content"`
	MIME    string `json:"mimeType"`
	Name    string `json:"fileName"`
}

// submit starts a run, whose id is the idempotency key. On success it returns errResponseHandled.
func (r *request) submit(ctx context.Context, key string, req engine.Request, files []attachment, a *answer) error {
	req.Identity = store.Identity{Source: run.SourceRPC, Key: key, KeyIsID: true}
	for _, f := range files {
		if f.Content != "" {
			req.Attachments = append(req.Attachments, run.Upload{Name: f.Name, MIME: f.MIME, Base64: f.Content})
		}
	}
	a.id = r.id
	r.mu.Lock()
	if len(r.owed[key]) == maxRepeats {
		r.mu.Unlock()
		return run.Errorf(run.CodeQueueFull, "%d requests already wait for this run", maxRepeats)
	}
	r.owed[key] = append(r.owed[key], a)
	r.mu.Unlock()

	accepted, fresh, err := r.Engine.Submit(ctx, req)
	if err == nil && (!a.final || !accepted.State.Ended()) {
		r.acknowledge(a, accepted, fresh)
	}
	if err == nil && a.final && !accepted.State.Ended() {
		return errAnswered // the relay goroutine sends the final response
	}
	if r.discharge(key, a) && a.final && err == nil {
		r.conclude(a, accepted)
	}
	if err != nil {
		return err
	}
	return errAnswered
}

func (c *conn) acknowledge(a *answer, r run.Run, fresh bool) {
	a.acked.Do(func() { c.respond(a.id, a.ack(r, fresh), nil) })
}

// removePending removes a pending response, and reports whether it was still pending. Only the
// goroutine that removes it may send the final response.
func (c *conn) discharge(runID string, a *answer) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	i := slices.Index(c.owed[runID], a)
	if i < 0 {
		return false
	}
	c.owed[runID] = slices.Delete(c.owed[runID], i, i+1)
	if len(c.owed[runID]) == 0 {
		delete(c.owed, runID)
	}
	return true
}

func (c *conn) owedFor(r *run.Run) []*answer {
	if r.Source != run.SourceRPC {
		return nil
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Clone(c.owed[r.ID])
}
