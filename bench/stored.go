package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"time"
)

const (
	fewRuns = 1_000
	// rounds is how often two things that are compared take turns, so that the machine's moods meet both.
	rounds = 5
)

// lists are the first pages that the console and the command line ask for.
var lists = []string{"runs", "runs?agent=main", "runs?state=failed", "sessions", "sessions?agent=main", "audit", "usage", "agents"}

// standing is how a gateway does on a ledger of some size.
type standing struct {
	starts samples
	lists  map[string]samples
	busy   tally
}

// stored compares a ledger of many runs with one of few, which is made anew for each round.
func (b *bench) stored(ctx context.Context) ([]row, error) {
	large, err := b.filled(ctx, b.ledger, b.storedRuns)
	if err != nil {
		return nil, err
	}
	many, few := standing{lists: map[string]samples{}}, standing{lists: map[string]samples{}}
	for range rounds {
		small, err := b.filled(ctx, "", fewRuns)
		if err == nil {
			err = errors.Join(few.add(ctx, small, b.load/2), many.add(ctx, large, b.load/2))
		}
		if err != nil {
			return nil, err
		}
	}
	worst := lists[0]
	growth := func(list string) float64 { return many.lists[list].median() / few.lists[list].median() }
	for _, list := range lists {
		if growth(list) > growth(worst) {
			worst = list
		}
	}
	with, name := figure(float64(b.storedRuns))+" stored runs: ", figure(fewRuns)+" stored"
	return []row{
		{with + "runs a second", many.busy.rate(), other{name, few.busy.rate()}, atLeastTimes(1 / 1.25)},
		{with + "the list that slows most, `" + worst + "`, ms", many.lists[worst].median(), other{name, few.lists[worst].median()}, atMostTimes(1.25)},
		{with + "start, ms", many.starts.median(), other{name, few.starts.median()}, atMostTimes(1.25)},
	}, nil
}

// filled sets up a Reins that has done at least n real runs. A file in its home keeps the count.
func (b *bench) filled(ctx context.Context, home string, n int) (*server, error) {
	if home != "" {
		home, _ = filepath.Abs(home)
		if err := os.MkdirAll(home, 0o700); err != nil {
			return nil, err
		}
	}
	s, err := b.reins(home, "")
	if err != nil {
		return nil, err
	}
	g, err := s.start(ctx)
	if err != nil {
		return nil, err
	}
	defer g.stop()
	countFile := filepath.Join(s.home, "runs")
	count, _ := os.ReadFile(countFile)
	for have, _ := strconv.Atoi(string(count)); have < n; {
		t, err := g.drive(ctx, 4*sessions, untilRuns(min(n-have, 50_000)))
		have += len(t.finals)
		if err := errors.Join(err, t.err(), os.WriteFile(countFile, fmt.Append(nil, have), 0o600)); err != nil {
			return nil, err
		}
		if n > fewRuns {
			progress("  stored %s runs, at %s a second", figure(float64(have)), figure(t.rate()))
		}
	}
	return s, nil
}

func (st *standing) add(ctx context.Context, s *server, load time.Duration) error {
	starts, err := s.restart(ctx, 5)
	if err != nil {
		return err
	}
	st.starts = append(st.starts, starts...)
	g, err := s.start(ctx)
	if err != nil {
		return err
	}
	defer g.stop()
	for range 100 {
		for _, list := range lists {
			took, err := timeList(ctx, g.url()+"/api/"+list)
			if err != nil {
				return err
			}
			st.lists[list] = append(st.lists[list], took)
		}
	}
	busy, err := g.drive(ctx, sessions, lasting(load))
	st.busy.add(busy)
	return cmp.Or(err, busy.err())
}

func timeList(ctx context.Context, url string) (time.Duration, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return 0, err
	}
	request.Header.Set("Authorization", "Bearer "+token)
	_, took, err := exchange(request)
	return took, err
}
