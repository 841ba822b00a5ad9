package crash

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"sync/atomic"
	"time"
)

// node is one installation of the gateway. One goroutine starts and ends it.
type node struct {
	name, dir, address string
	*process
	answers atomic.Bool // as the balancer last found
}

func (n *node) logFile() string { return filepath.Join(n.dir, "log") }

// reserveAddress finds a port that stays free while its node is down. It is below
// those that the kernel hands out, and the UDP port of the same number is held as
// a sign to other tests, as package reinstest does.
func (r *rig) reserveAddress() (string, error) {
	for range 1000 {
		address := fmt.Sprint("127.0.0.1:", 20000+rand.IntN(12000))
		sign, err := net.ListenPacket("udp", address)
		if err != nil {
			continue
		}
		r.atClose(func() { _ = sign.Close() })
		if probe, err := net.Listen("tcp", address); err == nil && probe.Close() == nil {
			return address, nil
		}
	}
	return "", errors.New("no loopback port is free")
}

// start starts a node that is not running. If it had ended unasked, that is a violation.
func (r *rig) start(n *node) (err error) {
	if n.process != nil && !n.gone() {
		return nil
	}
	r.noteDeath(n)
	cmd := exec.Command(r.binary, "serve", "--config", filepath.Join(n.dir, "reins.yaml"))
	cmd.Dir, cmd.Env = n.dir, []string{"PATH=" + os.Getenv("PATH"), "HOME=" + n.dir, "GORACE=atexit_sleep_ms=0"}
	n.process, err = spawn(cmd, nil, n.logFile())
	return err
}

func (r *rig) noteDeath(n *node) {
	if n.process != nil && n.gone() && !n.doomed.Swap(true) {
		r.witness(checkAlive, "%s ended by itself (%v): %s", n.name, n.cmd.ProcessState, lastWords(n.logFile()))
	}
}

// ready starts nodes together, and waits until each is ready. One that ends
// meanwhile is started again, twice at most.
func (r *rig) ready(ctx context.Context, nodes ...*node) error {
	var late *node
	for range 3 {
		for _, n := range nodes {
			if err := r.start(n); err != nil {
				return err
			}
		}
		late = nil
		for _, n := range nodes {
			err := await(ctx, 5*time.Millisecond, func() int {
				if n.gone() {
					late = n
				} else if !r.probe(ctx, n, "/readyz") {
					return 1
				}
				return 0
			})
			if err != nil {
				return fmt.Errorf("%s is not ready: %w\n%s", n.name, err, lastWords(n.logFile()))
			}
			n.answers.Store(!n.gone())
		}
		if late == nil {
			return nil
		}
	}
	return fmt.Errorf("%s does not start: %s", late.name, lastWords(late.logFile()))
}

func (r *rig) probe(ctx context.Context, n *node, path string) bool {
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	status, _, _ := r.fetch(ctx, http.MethodGet, "http://"+n.address+path, nil, nil)
	return status == http.StatusOK
}
