// Package doctor looks an installation over, and says how to mend what is wrong.
// No check changes anything, or gets in the way of a running gateway.
package doctor

import (
	"context"
	"fmt"
	"sync"
	"time"
)

const (
	// checkTimeout bounds each check of something that must answer.
	checkTimeout  = 30 * time.Second
	maxConcurrent = 16
)

// Status is how a check came out.
type Status string

// The statuses. A Fault keeps something that is configured from working.
const (
	OK      Status = "ok"
	Warning Status = "warning"
	Fault   Status = "fault"
	Skipped Status = "skipped"
)

// Finding is what a check found. Unless it is OK, its message has the next step.
type Finding struct {
	// Check is a word, then any name, such as "model smart".
	Check   string `json:"check"`
	Status  Status `json:"status"`
	Message string `json:"message"`
}

// Check looks at one thing.
type Check struct {
	Name string
	// Remote says that it makes requests of another service or program.
	Remote bool
	// ExtraTimeout is the time that it may take beyond the usual.
	ExtraTimeout time.Duration
	Run          func(context.Context, *Recorder)
}

// Known is a check that has been made.
func Known(name string, status Status, message string) Check {
	return Check{Name: name, Run: func(_ context.Context, n *Recorder) { n.add(status, "%s", message) }}
}

// Recorder takes one check's findings.
type Recorder struct {
	check    string
	findings []Finding
}

func (r *Recorder) add(status Status, format string, args ...any) {
	r.findings = append(r.findings, Finding{r.check, status, fmt.Sprintf(format, args...)})
}

// okf says what is in order, unless something else has been said.
func (r *Recorder) okf(format string, args ...any) {
	if len(r.findings) == 0 {
		r.add(OK, format, args...)
	}
}

func (r *Recorder) warnf(format string, args ...any) { r.add(Warning, format, args...) }

func (r *Recorder) faultf(format string, args ...any) { r.add(Fault, format, args...) }

// faultIf notes an error, if there is one, that says how to mend it.
func (r *Recorder) faultIf(err error) (found bool) {
	if err != nil {
		r.faultf("%v", err)
	}
	return err != nil
}

// Run makes several checks at a time, and tells of their findings in order, each
// as soon as it can. If offline is set, remote checks are skipped.
func Run(ctx context.Context, checks []Check, offline bool, report func(Finding)) {
	var running sync.WaitGroup
	defer running.Wait()
	slots := make(chan struct{}, maxConcurrent)
	results := make([]chan []Finding, len(checks))
	for i, c := range checks {
		results[i] = make(chan []Finding, 1)
		if c.Remote && offline {
			c = Known(c.Name, Skipped, "not tried, because of --offline")
		}
		running.Go(func() {
			slots <- struct{}{}
			defer func() { <-slots }()
			ctx, cancel := context.WithTimeoutCause(ctx, checkTimeout+c.ExtraTimeout, fmt.Errorf("no answer came in %s", checkTimeout+c.ExtraTimeout))
			defer cancel()
			n := Recorder{check: c.Name}
			c.Run(ctx, &n)
			results[i] <- n.findings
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
