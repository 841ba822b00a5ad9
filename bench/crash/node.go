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

	"reins/bench/child"
)

// node is one gateway, with its own folder and address. Only one goroutine may start and stop it.
type node struct {
	name, dir, address string
	*child.Process
	healthy atomic.Bool // the result of the balancer's last probe
}

func (n *node) logFile() string { return filepath.Join(n.dir, "log") }

// reserveAddress finds a port that stays free while its node is down. The port is below the
// kernel's ephemeral range, and holding the UDP port of the same number tells other tests that it
// is taken. Package reinstest follows the same convention.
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

// startNode starts a node unless it is running. If the node had exited by itself, that is reported
// as a violation.
func (h *harness) startNode(n *node) (err error) {
	if n.Process != nil && !n.HasExited() {
		return nil
	}
	h.reportUnexpectedExit(n)
	cmd := exec.Command(h.binary, "serve", "--config", filepath.Join(n.dir, "reins.yaml"))
	cmd.Dir = n.dir
	cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "HOME=" + n.dir, "GORACE=atexit_sleep_ms=0"}
	n.Process, err = child.Spawn(cmd, nil, n.logFile())
	return err
}

func (h *harness) reportUnexpectedExit(n *node) {
	if n.Process != nil && n.HasExited() && !n.ExitExpected.Swap(true) {
		h.reportViolation(checkAlive, "%s ended by itself (%v): %s", n.name, n.State(), child.LogTail(n.logFile()))
	}
}

// startAndWait starts nodes together, and waits until each is ready. A node that exits meanwhile is
// restarted, twice at most.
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
				if n.HasExited() {
					exited = n
				} else if !h.probe(ctx, n, "/readyz") {
					return 1
				}
				return 0
			})
			if err != nil {
				return fmt.Errorf("%s is not ready: %w\n%s", n.name, err, child.LogTail(n.logFile()))
			}
			n.healthy.Store(!n.HasExited())
		}
		if exited == nil {
			return nil
		}
	}
	return fmt.Errorf("%s does not start: %s", exited.name, child.LogTail(exited.logFile()))
}

func (h *harness) probe(ctx context.Context, n *node, path string) bool {
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	status, _, _ := h.fetch(ctx, http.MethodGet, "http://"+n.address+path, nil, nil)
	return status == http.StatusOK
}
