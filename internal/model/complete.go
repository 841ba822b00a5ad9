package model

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"slices"
	"time"

	"reins/internal/base/wake"
	"reins/internal/core/run"
)

const (
	// maxTries applies to each model of a fallback chain. With the default backoff, the waits
	// between tries are about 0.5, 2 and 8 seconds.
	maxTries = 4
	// maxWait is the longest that a caller is kept waiting for a rate limit.
	maxWait = 90 * time.Second
	// A call is not made if the budget leaves it fewer output tokens than this.
	minUsefulOutput = 1024
)

// Listener receives a call's progress, and applies the budget and the leak check to it.
type Listener interface {
	// StreamText is given the reply's text as it arrives.
	StreamText(delta string)
	// Notify reports a warning or a retry. After a retry, the text so far must be discarded.
	Notify(ctx context.Context, kind run.NoticeKind, message string) error
	// The gate reserves budget for each attempt, and charges it even if the attempt fails.
	run.ModelGate
}

// candidate is a model that a call may still try.
type candidate struct {
	*Model
	tries   int
	retryAt time.Time
}

func (c *candidate) wait() time.Duration {
	c.mu.Lock()
	defer c.mu.Unlock()
	return max(0, time.Until(c.retryAt), time.Until(c.coolUntil))
}

// Complete returns the model's next message. It retries after a retryable error, and uses the
// model's fallbacks while the model is failing or rate limited. An error is a *run.Error, unless it
// comes from ctx, the listener or req.FilePart.
func (m *Model) Complete(ctx context.Context, req Request, l Listener) (run.Message, error) {
	var left []*candidate
	for _, model := range m.Chain() {
		left = append(left, &candidate{Model: model})
	}
	var failure *run.Error // the most recent failure
	for len(left) > 0 {
		c := m.catalog.nextCandidate(left)
		if err := waitForRetry(ctx, c, failure, l); err != nil {
			return run.Message{}, err
		}
		message, attemptErr, err := c.call(ctx, req, l)
		if attemptErr == nil || err != nil {
			return message, err
		}
		failure = run.Errorf(run.CodeModelUnavailable, "model %s %s", c.Alias, c.redactKey(attemptErr.message))
		c.tries++
		// The delay quadruples with each try, so that a few tries span a longer outage.
		c.retryAt = time.Now().Add(max(attemptErr.wait, m.catalog.backoff.Delay(2*(c.tries-1))))
		switch attemptErr.kind {
		case rejected:
			return message, run.Errorf(run.CodeModelRejected, "%s", failure.Message)
		case overflow:
			return message, run.Errorf(run.CodeContextOverflow, "%s", failure.Message)
		case unavailable:
			if attemptErr.status == http.StatusPaymentRequired && attemptErr.mentions("budget") { // the provider is a Reins bridge
				failure.Code = run.CodeBudgetExceeded
			}
		case rateLimited:
			failure.Code = run.CodeRateLimited
			c.coolDown(c.retryAt)
			if len(left) == 1 && c.tries == maxTries {
				return message, tryLater(failure, c.wait())
			}
		}
		if attemptErr.kind == unavailable || c.tries == maxTries {
			left = slices.DeleteFunc(left, func(other *candidate) bool { return other == c })
		}
	}
	return run.Message{}, failure
}

// nextCandidate prefers the earliest model of the chain that is ready or nearly ready, because one
// brief failure does not justify losing that model's prompt cache. Otherwise it picks the model
// with the shortest wait.
func (c *Catalog) nextCandidate(left []*candidate) *candidate {
	if i := slices.IndexFunc(left, func(m *candidate) bool { return m.wait() <= 2*c.backoff.Min }); i >= 0 {
		return left[i]
	}
	return slices.MinFunc(left, func(a, b *candidate) int { return cmp.Compare(a.wait(), b.wait()) })
}

// waitForRetry waits until a model may be tried, and tells the listener why. It fails if the wait
// would exceed maxWait.
func waitForRetry(ctx context.Context, c *candidate, lastErr *run.Error, l Listener) error {
	wait := c.wait()
	if lastErr == nil && wait == 0 {
		return nil
	}
	if lastErr == nil {
		lastErr = run.Errorf(run.CodeRateLimited, "model %s is rate limited", c.Alias)
	}
	if wait > maxWait {
		return tryLater(lastErr, wait)
	}
	next := "now"
	if wait > 0 {
		next = "in " + formatWait(wait)
	}
	if err := l.Notify(ctx, run.NoticeRetry, fmt.Sprintf("%s; trying %s %s", lastErr.Message, c.Alias, next)); err != nil {
		return err
	}
	return wake.Sleep(ctx, wait, nil)
}

func tryLater(failure *run.Error, wait time.Duration) error {
	return run.Errorf(failure.Code, "%s; try again in %s", failure.Message, formatWait(wait))
}

func formatWait(wait time.Duration) string { return max(time.Second, wait.Round(time.Second)).String() }

func (m *Model) coolDown(until time.Time) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if until.After(m.coolUntil) {
		m.coolUntil = until
	}
}
