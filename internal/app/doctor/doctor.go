// Package doctor holds the checks of `reins doctor`, which find problems in an installation and say
// how to fix them. No check changes the config or the data, or disturbs a running gateway.
package doctor

import (
	"context"
	"fmt"
	"sync"
	"time"

	"reins/internal/core/run"
)

const (
	// checkTimeout is how long each check may take.
	checkTimeout  = 30 * time.Second
	maxConcurrent = 16
)

// Status is the outcome of a check.
type Status string

// The statuses. Fault means that something which is configured cannot work.
const (
	OK      Status = "ok"
	Warning Status = "warning"
	Fault   Status = "fault"
	Skipped Status = "skipped"
)

// Finding is one result of a check. Unless the status is OK, the message says what to do next.
type Finding struct {
	// Check is the kind of check and any subject's name, such as "model smart".
	Check   string `json:"check"`
	Status  Status `json:"status"`
	Message string `json:"message"`
}

// Check tests one part of an installation.
type Check struct {
	Name string
	// Remote marks a check that calls another service or program, which --offline skips.
	Remote bool
	// ExtraTimeout is added to checkTimeout.
	ExtraTimeout time.Duration
	Run          func(context.Context, *Recorder)
}

// Static returns a check that only reports the given result.
func Static(name string, status Status, message string) Check {
	return Check{Name: name, Run: func(_ context.Context, r *Recorder) { r.add(status, "%s", message) }}
}

// Recorder collects one check's findings.
type Recorder struct {
	check    string
	findings []Finding
}

func (r *Recorder) add(status Status, format string, args ...any) {
	r.findings = append(r.findings, Finding{r.check, status, fmt.Sprintf(format, args...)})
}

// okf records success, unless the check already has a finding.
func (r *Recorder) okf(format string, args ...any) {
	if len(r.findings) == 0 {
		r.add(OK, format, args...)
	}
}

func (r *Recorder) warnf(format string, args ...any) { r.add(Warning, format, args...) }

func (r *Recorder) faultf(format string, args ...any) { r.add(Fault, format, args...) }

// faultIf records err as a fault unless it is nil. The error must say how to fix the problem.
func (r *Recorder) faultIf(err error) {
	if err != nil {
		r.faultf("%v", err)
	}
}

// Run runs checks concurrently, and reports their findings in the order of the checks, each as
// early as that order allows. If offline is set, remote checks are skipped.
func Run(ctx context.Context, checks []Check, offline bool, report func(Finding)) {
	var running sync.WaitGroup
	defer running.Wait()
	slots := make(chan struct{}, maxConcurrent)
	results := make([]chan []Finding, len(checks))
	for i, c := range checks {
		results[i] = make(chan []Finding, 1)
		if c.Remote && offline {
			c = Static(c.Name, Skipped, "not tried, because of --offline")
		}
		running.Go(func() {
			slots <- struct{}{}
			defer func() { <-slots }()
			timeout := run.AddDurations(checkTimeout, c.ExtraTimeout)
			ctx, cancel := context.WithTimeoutCause(ctx, timeout, fmt.Errorf("no answer came in %s", timeout))
			defer cancel()
			r := Recorder{check: c.Name}
			c.Run(ctx, &r)
			results[i] <- r.findings
		})
	}
	for _, result := range results {
		for _, f := range <-result {
			if ctx.Err() == nil {
				report(f)
			}
		}
	}
}
