package main

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"reins/client"
)

const (
	waitingRuns    = 10_000
	waitingClients = 1_000
	waitingConfig  = `
webhooks: {allow_private: true}
agents:
  silent: {runtime: webhook, webhook_url: %q, concurrent_runs: %d}`
)

// measureWaiting measures peak memory with many idle clients, and many runs waiting on a webhook
// agent that never calls back.
func (b *bench) measureWaiting(ctx context.Context) ([]row, error) {
	var taken atomic.Int64
	agent := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		taken.Add(1)
	}))
	defer agent.Close()
	g, err := b.startReins(ctx, fmt.Sprintf(waitingConfig, agent.URL, waitingRuns))
	if err != nil {
		return nil, err
	}
	defer g.stop()
	rest := g.rest()
	if _, err := rest.RotateSecret(ctx, "silent"); err != nil {
		return nil, err
	}
	var submits errgroup.Group
	submits.SetLimit(sessions)
	for range waitingRuns {
		submits.Go(func() error {
			_, err := rest.Submit(ctx, client.RunRequest{Agent: "silent", Message: question})
			return err
		})
	}
	if err := submits.Wait(); err != nil {
		return nil, err
	}
	for began := time.Now(); taken.Load() < waitingRuns; {
		if sleep(ctx, 100*time.Millisecond) != nil || time.Since(began) > timeout {
			return nil, fmt.Errorf("the webhook got only %d runs", taken.Load())
		}
	}
	clients := make([]*conn, waitingClients)
	for i := range clients {
		clients[i], err = dial(ctx, g.url())
		if err != nil {
			return nil, err
		}
		defer clients[i].close()
	}
	f, err := g.settledFootprint(ctx)
	if err != nil {
		return nil, err
	}
	for _, c := range clients {
		if err := c.lostErr(ctx); err != nil {
			return nil, err
		}
	}
	if failed, err := rest.Runs(ctx, client.RunQuery{State: client.Failed}); err != nil || len(failed.Runs) > 0 {
		return nil, fmt.Errorf("not all runs are waiting: %+v, %w", failed.Runs, err)
	}
	return []row{{measure: "10,000 waiting runs, 1,000 clients: peak RSS, MiB", ours: f.peak, target: atMost(200)}}, nil
}
