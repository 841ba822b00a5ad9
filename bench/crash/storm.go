package crash

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"time"
)

const (
	// overLease is longer than the cluster waits for a silent node.
	overLease = 10 * time.Second
	// maxAbsent is about as many runs as two cores get through in that time.
	maxAbsent = 1000
)

// fault is a kind of harm, which comes once in so many kills.
type fault struct {
	name        string
	every       int
	needsServer bool
	// shortForm is the store on which it comes once, however few the kills are.
	shortForm string
	do        func(*storm, context.Context, *node) error
}

// The first three add up to -kills.
var (
	kill      = fault{name: "node kills", do: (*storm).kill}
	longDeath = fault{"node kills that lasted over a lease", 100, true, "", (*storm).leaveDead}
	blackout  = fault{"node kills with the database and all other nodes", 100, true, "", (*storm).blackout}
	longPause = fault{"node pauses of over a lease", 60, true, postgres, (*storm).pauseLong}
	others    = []fault{
		{"short node pauses", 25, false, sqlite, (*storm).pauseBriefly},
		longPause,
		{"node restarts by SIGTERM", 50, false, sqlite, (*storm).restart},
		{"database kills", 50, true, postgres, (*storm).killServer},
		{"database restarts", 100, true, "", (*storm).restartServer},
		{"database pauses", 100, true, "", (*storm).pauseServer},
	}
)

// storm does harm, one fault at a time, and gives each its share of the load.
type storm struct {
	*rig
	dice *rand.Rand
	// share is the load that comes with each fault, and absent what more the other
	// nodes get while one is away for over a lease.
	share, absent int
	done          map[string]int // by the fault's name

	serverPauses int
}

// schedule returns the faults in their order.
func (s *storm) schedule() (faults []fault) {
	add := func(f fault) {
		times := (s.kills + f.every/2) / f.every
		if f.shortForm == s.store && s.kills > 0 {
			times = max(1, times)
		}
		if s.server != nil || !f.needsServer {
			faults = append(faults, slices.Repeat([]fault{f}, times)...)
		}
	}
	add(longDeath)
	add(blackout)
	for len(faults) < s.kills {
		faults = append(faults, kill)
	}
	for _, f := range others {
		add(f)
	}
	s.dice.Shuffle(len(faults), func(i, j int) { faults[i], faults[j] = faults[j], faults[i] })
	return faults
}

// storm plays the whole load under faults, lets it settle, and returns how often each fault came.
func (r *rig) storm(ctx context.Context) (map[string]int, error) {
	s := &storm{rig: r, dice: rand.New(rand.NewPCG(r.seed, 1<<63)), done: map[string]int{}}
	faults := s.schedule()
	absences := 0
	for _, f := range faults {
		if f.name == longDeath.name || f.name == longPause.name {
			absences++
		}
	}
	s.absent = min(maxAbsent, r.runs/4/max(1, absences))
	s.share = (r.runs - absences*s.absent) / (len(faults) + 1)
	err := s.rage(ctx, faults)
	if err == nil {
		r.offer(r.runs - r.issued())
		err = r.ready(ctx, r.nodes...)
		if err == nil {
			err = r.settle(ctx)
		}
	}
	if errors.Is(err, errStalled) { // the checks say what is stuck
		r.witness(checkLost, "the load stalled: %v", err)
		return s.done, nil
	}
	return s.done, err
}

func (s *storm) rage(ctx context.Context, faults []fault) error {
	var n *node
	burst, said := false, time.Now()
	for i, f := range faults {
		s.offer(s.share)
		// In a burst a node is killed again as it starts or recovers. Any other fault
		// comes to ready nodes, with some of its own share of the load under way.
		burst = burst && f.name == kill.name && s.dice.IntN(3) > 0
		if !burst {
			n = s.nodes[s.dice.IntN(len(s.nodes))]
			if err := s.ready(ctx, s.nodes...); err != nil {
				return err
			}
			s.recall()
			due := s.issued() - s.dice.IntN(s.share/2+1)
			if err := await(ctx, 2*time.Millisecond, func() int { return due - s.count(&s.answered) }); err != nil {
				return err
			}
		} else if s.dice.IntN(5) > 0 {
			if err := s.ready(ctx, n); err != nil {
				return err
			}
		}
		sleep(ctx, s.upTo(100*time.Millisecond))
		s.log(f.name, n)
		if err := f.do(s, ctx, n); err != nil {
			return fmt.Errorf("%s: %w", f.name, err)
		}
		s.done[f.name]++
		burst = f.name == kill.name
		if time.Since(said) > 15*time.Second {
			said = time.Now()
			_, _ = fmt.Fprintf(s.progress, "%d of %d faults, %d runs\n", i+1, len(faults), s.count(&s.ended))
		}
	}
	return nil
}

// settle waits until every client has its end, and the ledger has nothing left to do.
func (r *rig) settle(ctx context.Context) error {
	err := await(ctx, 10*time.Millisecond, func() int { return r.issued() - r.count(&r.ended) + r.count(&r.errands) })
	if err != nil {
		return err
	}
	return await(ctx, 50*time.Millisecond, func() int {
		updates, _ := r.telegram.Unacknowledged()
		return updates + r.ledger.unfinished(ctx)
	})
}

func (s *storm) upTo(d time.Duration) time.Duration { return time.Duration(s.dice.Int64N(int64(d))) }

// meanwhile lets a time pass, over which so many more tickets come.
func (s *storm) meanwhile(ctx context.Context, d time.Duration, tickets int) {
	began := time.Now()
	for i := range tickets {
		sleep(ctx, time.Until(began.Add(d*time.Duration(i)/time.Duration(tickets))))
		s.offer(1)
	}
	sleep(ctx, time.Until(began.Add(d)))
}

func (s *storm) kill(_ context.Context, n *node) error {
	n.end(syscall.SIGKILL)
	return s.start(n)
}

func (s *storm) leaveDead(ctx context.Context, n *node) error {
	n.end(syscall.SIGKILL)
	s.meanwhile(ctx, overLease, s.absent)
	return s.start(n)
}

func (s *storm) blackout(ctx context.Context, _ *node) error {
	if err := s.server.kill(ctx); err != nil {
		return err
	}
	for _, n := range s.nodes {
		n.end(syscall.SIGKILL)
	}
	return s.server.start(ctx)
}

func (s *storm) pause(ctx context.Context, n *node, d time.Duration, tickets int) error {
	n.signal(syscall.SIGSTOP)
	s.meanwhile(ctx, d, tickets)
	n.signal(syscall.SIGCONT)
	return nil
}

func (s *storm) pauseBriefly(ctx context.Context, n *node) error {
	return s.pause(ctx, n, s.upTo(2*time.Second), s.share)
}

func (s *storm) pauseLong(ctx context.Context, n *node) error {
	return s.pause(ctx, n, overLease, s.absent)
}

func (s *storm) restart(_ context.Context, n *node) error {
	n.end(syscall.SIGTERM)
	if !n.cmd.ProcessState.Success() {
		s.witness(checkAlive, "%s answered SIGTERM with %v: %s", n.name, n.cmd.ProcessState, lastWords(n.logFile()))
	}
	return s.start(n)
}

func (s *storm) killServer(ctx context.Context, _ *node) error {
	if err := s.server.kill(ctx); err != nil {
		return err
	}
	s.meanwhile(ctx, s.upTo(time.Second), s.share)
	return s.server.start(ctx)
}

func (s *storm) restartServer(ctx context.Context, _ *node) error {
	s.server.end(syscall.SIGINT) // its fast shutdown
	return s.server.start(ctx)
}

// pauseServer alternates between over a lease and a moment.
func (s *storm) pauseServer(ctx context.Context, _ *node) error {
	signalAll, err := s.server.freeze(ctx)
	if err != nil {
		return err
	}
	d := s.upTo(2 * time.Second)
	s.serverPauses++
	if s.serverPauses%2 == 1 {
		d = overLease
	}
	s.meanwhile(ctx, d, s.share)
	signalAll(syscall.SIGCONT)
	return nil
}

// log dates a fault, for whoever reads the nodes' logs afterwards.
func (s *storm) log(name string, n *node) {
	file, err := os.OpenFile(filepath.Join(s.dir, "faults.log"), os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o600)
	if err == nil {
		_, _ = fmt.Fprintf(file, "%s %s, %s\n", time.Now().Format("15:04:05.000"), n.name, name)
		_ = file.Close()
	}
}
