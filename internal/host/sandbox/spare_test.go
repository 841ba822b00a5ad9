package sandbox_test

import (
	"bytes"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"reins/internal/host/sandbox"
	"reins/internal/testkit/expect"
	"reins/internal/testkit/reinstest"
)

func TestASpareKeeperServesOnceAndExpires(t *testing.T) {
	skipUnless(t, sandbox.Support().Files, sandbox.Support().String())
	profile := sandbox.Profile{Workspace: t.TempDir()}
	run := func() *sandbox.Process {
		var out bytes.Buffer
		p, err := sandbox.Start(sandbox.Command{Argv: sh("cat"), Stdin: strings.NewReader("in"), Stdout: &out}, profile)
		expect.OK(t, err)
		expect.Same(t, p.ExitCode(), 0)
		expect.Same(t, out.String(), "in")
		return p
	}
	run()
	spare := sandbox.SparePID(profile)
	p := run()
	expect.Same(t, p.KeeperPID(), spare)
	reinstest.Until(t, "the used keeper has exited", func() bool { return syscall.Kill(spare, 0) != nil })
	if p.CgroupDir() != "" {
		wantGone(t, p.CgroupDir())
	}

	// A spare that has died, or is dying, is replaced.
	expect.OK(t, syscall.Kill(sandbox.SparePID(profile), syscall.SIGKILL))
	run()

	spare = sandbox.SparePID(profile)
	sandbox.ExpireSpares()
	reinstest.Until(t, "the spare has exited", func() bool { return syscall.Kill(spare, 0) != nil })
	expect.Same(t, sandbox.SparePID(profile), 0)
}

// BenchmarkStart reports the time from Start to Done as a multiple of bare bash's. With a pause, as
// for a model's turn, the spare keeper is ready. Without one, a command waits for it.
func BenchmarkStart(b *testing.B) {
	for name, pause := range map[string]time.Duration{"after a pause": 60 * time.Millisecond, "back to back": 0} {
		b.Run(name, func(b *testing.B) {
			profile := sandbox.Profile{Workspace: b.TempDir(), Home: b.TempDir(), Temp: b.TempDir(), Connect: []int{8080}}
			var bare, confined []time.Duration
			timed := func(times *[]time.Duration, run func()) {
				time.Sleep(pause)
				began := time.Now()
				run()
				*times = append(*times, time.Since(began))
			}
			for b.Loop() {
				timed(&confined, func() {
					p, err := sandbox.Start(sandbox.Command{Argv: []string{"bash", "-c", "true"}}, profile)
					expect.OK(b, err)
					expect.Same(b, p.ExitCode(), 0)
				})
				timed(&bare, func() { expect.OK(b, exec.Command("bash", "-c", "true").Run()) })
			}
			b.ReportMetric(median(confined), "ms")
			b.ReportMetric(median(confined)/median(bare), "×bare")
		})
	}
}

// median is in milliseconds.
func median(times []time.Duration) float64 {
	slices.Sort(times)
	return times[len(times)/2].Seconds() * 1000
}
