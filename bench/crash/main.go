// Package crash is the crash test and the soak test of the built binary.
//
//	go run ./bench crash [-store sqlite|postgres] [-seed N] [-kills N] [-runs N] [-plant CHECK]
//	go run ./bench soak [-for 20m]
//
// Both put a mixed load on real gateway processes. Fake clients, agents and services record what
// they observe, and checks compare those observations with the database. docs/crash-test.md has the
// method.
package crash

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"os/signal"
	"runtime/debug"
	"slices"
	"syscall"
	"time"
)

const (
	sqlite   = "sqlite"
	postgres = "postgres"
)

// stallTimeout is how long a wait may go on without progress.
const stallTimeout = time.Minute

// errViolations means that the test found violations, and has already printed them.
var errViolations = errors.New("the test failed")

type options struct {
	store, parent, binary  string
	seed                   uint64
	nodeCount, runs, kills int
	plant                  string
	retention, length      time.Duration
	roundTrip              time.Duration // added between the nodes and PostgreSQL
	progress               io.Writer
}

// Main runs the command in args[0], crash or soak, and returns the exit status: 1 if the test found
// violations, and 2 if it could not be run.
func Main(args []string) int {
	if slices.Equal(args, jobAgentArgs) {
		fmt.Fprintln(os.Stderr, serveJobs())
		return 2
	}
	debug.SetGCPercent(400) // leaves more of the processors to the nodes
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	o, err := parse(args)
	if err == nil && args[0] == "soak" {
		err = withHarness(ctx, o, runSoakTest)
	} else if err == nil {
		err = withHarness(ctx, o, runCrashTest)
	}
	switch {
	case err == nil:
		return 0
	case errors.Is(err, errViolations):
		return 1
	}
	fmt.Fprintf(os.Stderr, "bench %s: %v\n", args[0], err)
	return 2
}

func parse(args []string) (options, error) {
	o := options{progress: os.Stderr}
	flags := flag.NewFlagSet("bench "+args[0], flag.ExitOnError)
	flags.StringVar(&o.store, "store", sqlite, "`sqlite`, or postgres for a server that is made for the test")
	flags.IntVar(&o.nodeCount, "nodes", 0, "how many nodes (default 1 on sqlite, 3 on postgres)")
	flags.DurationVar(&o.roundTrip, "delay", 0, "add this `time` to each round trip between a node and postgres")
	flags.Uint64Var(&o.seed, "seed", 0, "fixes the load and the faults (default a new one)")
	flags.StringVar(&o.parent, "dir", os.TempDir(), "keep data under this `folder`")
	flags.StringVar(&o.binary, "binary", "", "test this `file` in place of a fresh build")
	if args[0] == "soak" {
		flags.DurationVar(&o.length, "for", 20*time.Minute, "how long to go on")
	} else {
		flags.IntVar(&o.kills, "kills", 500, "how many times to kill a node")
		flags.IntVar(&o.runs, "runs", 50_000, "the least number of runs")
		flags.StringVar(&o.plant, "plant", "", "do damage that this `check` must find: "+checkNames()+" or all")
	}
	_ = flags.Parse(args[1:]) // exits on an error
	if args[0] == "soak" {
		o.runs = int(o.length / soakTicketInterval)
		o.retention = min(time.Minute, o.length/10)
	}
	if o.seed == 0 {
		o.seed = 1 + rand.Uint64N(1e9)
	}
	if o.nodeCount == 0 {
		o.nodeCount = map[string]int{sqlite: 1, postgres: 3}[o.store]
	}
	switch {
	case flags.NArg() > 0:
		return o, fmt.Errorf("%q is not a flag: see -help", flags.Arg(0))
	case o.store != sqlite && o.store != postgres:
		return o, fmt.Errorf("there is no store %q: use sqlite or postgres", o.store)
	case o.nodeCount < 1 || o.nodeCount > 9 || o.nodeCount > 1 && o.store == sqlite:
		return o, errors.New("-nodes must be 1 on sqlite, and from 1 to 9 on postgres")
	case o.roundTrip < 0 || o.roundTrip > 0 && o.store == sqlite:
		return o, errors.New("-delay needs -store postgres, and cannot be negative")
	case args[0] == "soak" && o.length < time.Minute:
		return o, errors.New("-for must be 1m or more")
	case o.runs < 200 || o.runs > 1e6:
		return o, errors.New("the load must be from 200 to 1,000,000 runs: change -runs, or -for")
	case o.kills < 0 || o.kills > o.runs:
		return o, errors.New("-kills must be from 0 to the number of runs")
	case o.plant != "" && len(checksNamed(o.plant)) == 0:
		return o, fmt.Errorf("there is no check %q: use %s or all", o.plant, checkNames())
	}
	return o, nil
}

// withHarness runs a test, and keeps its folder if it fails.
func withHarness(ctx context.Context, o options, test func(context.Context, *harness) error) error {
	fmt.Printf("store %s, nodes %d, delay %s, seed %d\n", o.store, o.nodeCount, o.roundTrip, o.seed)
	h, err := newHarness(ctx, o)
	if err == nil {
		err = test(ctx, h)
	}
	h.close()
	expected := o.plant != "" && errors.Is(err, errViolations)
	if err != nil && !expected && h.dir != "" && ctx.Err() == nil {
		fmt.Println("the logs and the database are kept in", h.dir)
		return err
	}
	return errors.Join(err, os.RemoveAll(h.dir))
}

func runCrashTest(ctx context.Context, h *harness) error {
	began := time.Now()
	done, err := h.runWithFaults(ctx)
	if err != nil {
		return err
	}
	for _, c := range checksNamed(h.plant) {
		if err := c.plant(ctx, h); err != nil {
			return fmt.Errorf("plant %s: %w", c.name, err)
		}
		fmt.Println("planted damage for the check", c.name)
	}
	e, err := h.gatherEvidence(ctx)
	if err != nil {
		return err
	}
	fmt.Print(summary(e, done, time.Since(began)))
	return printViolations(e.runChecks())
}

// sleep waits for d or until ctx is done, and reports whether ctx is still live.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
	return ctx.Err() == nil
}

var errStalled = fmt.Errorf("no progress for %s", stallTimeout)

// waitForZero polls remaining until it returns 0 or less. It returns errStalled if the value stays
// the same for stallTimeout.
func waitForZero(ctx context.Context, every time.Duration, remaining func() int) error {
	was := 0
	since := time.Now()
	for {
		switch now := remaining(); {
		case now <= 0:
			return nil
		case now != was:
			was = now
			since = time.Now()
		case time.Since(since) > stallTimeout:
			return errStalled
		}
		if !sleep(ctx, every) {
			return context.Cause(ctx)
		}
	}
}
