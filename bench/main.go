// Bench measures a freshly built Reins, and optionally its peers beside it.
//
//	go run ./bench
//	go run ./bench -peers DIR [-openclaw]    # DIR is filled by interop/install
//	go run ./bench crash | soak              # see package crash
//
// Each gateway in turn runs its own agent on a model that answers at once, and
// gets the same "agent" requests over one WebSocket connection. Reins has its
// default settings, so it has fsynced a run before each ack and each final.
// The driver and the model share the machine with the gateway.
//
// A gateway sends a session's whole history to the model, so a run costs more
// as its session grows. To keep the work per run equal, every session gets the
// same number of turns and is then replaced; a faster gateway gets more sessions.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"net/http/httptest"
	"os"
	"os/signal"
	"syscall"
	"time"

	"reins/bench/crash"
	"reins/internal/model/modeltest"
	"reins/interop/peer"
)

const (
	sessions = 32 // in use at once, under load
	turns    = 5  // for each session
	reply    = "Done, and nothing else needs your attention."
)

type options struct {
	peers, dir string
	openClaw   bool
	load, idle time.Duration
}

func main() {
	if len(os.Args) > 1 && (os.Args[1] == "crash" || os.Args[1] == "soak") {
		os.Exit(crash.Main(os.Args[1:]))
	}
	var o options
	flag.StringVar(&o.peers, "peers", os.Getenv(peer.Variable), "also measure Clawdbot, from this `folder` (default $"+peer.Variable+")")
	flag.BoolVar(&o.openClaw, "openclaw", false, "also measure OpenClaw")
	flag.StringVar(&o.dir, "dir", os.TempDir(), "keep data under this `folder`, which should be on a real disk")
	flag.DurationVar(&o.load, "load", 10*time.Second, "how long to keep starting sessions under load")
	flag.DurationVar(&o.idle, "idle", 10*time.Second, "how long a gateway rests before its memory is read")
	flag.Parse()
	if err := bench(o); err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func (o options) products() []peer.Product {
	switch {
	case o.openClaw:
		return []peer.Product{peer.Clawdbot, peer.OpenClaw}
	case o.peers != "":
		return []peer.Product{peer.Clawdbot}
	}
	return nil
}

func bench(o options) error {
	if o.peers != "" {
		if err := peer.Isolate(); err != nil {
			return fmt.Errorf("%w; use -peers= to measure Reins alone", err)
		}
	} else if o.openClaw {
		return errors.New("-openclaw needs -peers")
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	dir, err := scratch(o.dir)
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(dir) }()
	model := httptest.NewServer(modeltest.Handler(modeltest.Say(reply)))
	defer model.Close()

	r := report{inMemory: inMemory(dir)}
	binary, err := build(ctx, dir)
	if err != nil {
		return err
	}
	r.binarySize = binary.size
	gateways, err := prepare(dir, binary.path, model.URL+"/v1", o)
	if err != nil {
		return err
	}
	if r.fsyncRate, err = fsyncRate(dir); err != nil {
		return err
	}
	for _, g := range gateways {
		fmt.Fprintf(os.Stderr, "measuring %s\n", g.name)
		m, err := measure(ctx, g, o)
		if err != nil {
			return fmt.Errorf("%s: %w\n%s", g.name, err, g.lastWords())
		}
		r.results = append(r.results, m)
	}
	fmt.Print(r)
	if r.results[0].failures() != nil {
		return errors.New("some of Reins's runs failed")
	}
	return nil
}
