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
	healthy atomic.Bool // as the balancer last found
}

func (n *node) logFile() string { return filepath.Join(n.dir, "log") }

// reserveAddress finds a port that stays free while its node is down. It is below
// those that the kernel hands out, and the UDP port of the same number is held as
// a sign to other tests, as package reinstest does.
func (h *harness) reserveAddress() (string, error) {
	for range 1000 {
		address := fmt.Sprint("127.0.0.1:", 20000+rand.IntN(12000))
		reservation, err := net.ListenPacket("udp", address)
		if err != nil {
			continue
		}
		h.atClose(func() { _ = reservation.Close() })
		if probe, err := net.Listen("tcp", address); err == nil && probe.Close() == nil {
			return address, nil
		}
	}
	return "", errors.New("no loopback port is free")
}

// startNode starts a node that is not running. If it had ended unasked, that is a violation.
func (h *harness) startNode(n *node) (err error) {
	if n.process != nil && !n.hasExited() {
		return nil
	}
	h.reportUnexpectedExit(n)
	cmd := exec.Command(h.binary, "serve", "--config", filepath.Join(n.dir, "reins.yaml"))
	cmd.Dir, cmd.Env = n.dir, []string{"PATH=" + os.Getenv("PATH"), "HOME=" + n.dir, "GORACE=atexit_sleep_ms=0"}
	n.process, err = spawn(cmd, nil, n.logFile())
	return err
}

func (h *harness) reportUnexpectedExit(n *node) {
	if n.process != nil && n.hasExited() && !n.exitExpected.Swap(true) {
		h.reportViolation(checkAlive, "%s ended by itself (%v): %s", n.name, n.cmd.ProcessState, logTail(n.logFile()))
	}
}

// startAndWait starts nodes together, and waits until each is ready. One that ends
// meanwhile is started again, twice at most.
func (h *harness) startAndWait(ctx context.Context, nodes ...*node) error {
	var exited *node
	for range 3 {
		for _, n := range nodes {
			if err := h.startNode(n); err != nil {
				return err
			}
		}
		exited = nil
		for _, n := range nodes {
			err := waitForZero(ctx, 5*time.Millisecond, func() int {
				if n.hasExited() {
					exited = n
				} else if !h.probe(ctx, n, "/readyz") {
					return 1
				}
				return 0
			})
			if err != nil {
				return fmt.Errorf("%s is not ready: %w\n%s", n.name, err, logTail(n.logFile()))
			}
			n.healthy.Store(!n.hasExited())
		}
		if exited == nil {
			return nil
		}
	}
	return fmt.Errorf("%s does not start: %s", exited.name, logTail(exited.logFile()))
}

func (h *harness) probe(ctx context.Context, n *node, path string) bool {
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	status, _, _ := h.fetch(ctx, http.MethodGet, "http://"+n.address+path, nil, nil)
	return status == http.StatusOK
}
