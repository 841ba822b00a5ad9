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
	// patience bounds each check of something that must answer.
	patience = 30 * time.Second
	atOnce   = 16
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
	// Longer is the time that it may take beyond the usual.
	Longer time.Duration
	Look   func(context.Context, *Notes)
}

// Known is a check that has been made.
func Known(name string, status Status, message string) Check {
	return Check{Name: name, Look: func(_ context.Context, n *Notes) { n.add(status, "%s", message) }}
}

// Notes takes one check's findings.
type Notes struct {
	check    string
	findings []Finding
}

func (n *Notes) add(status Status, format string, args ...any) {
	n.findings = append(n.findings, Finding{n.check, status, fmt.Sprintf(format, args...)})
}

// okf says what is in order, unless something else has been said.
func (n *Notes) okf(format string, args ...any) {
	if len(n.findings) == 0 {
		n.add(OK, format, args...)
	}
}

func (n *Notes) warnf(format string, args ...any) { n.add(Warning, format, args...) }

func (n *Notes) faultf(format string, args ...any) { n.add(Fault, format, args...) }

// fault notes an error, if there is one, that says how to mend it.
func (n *Notes) fault(err error) (found bool) {
	if err != nil {
		n.faultf("%v", err)
	}
	return err != nil
}

// Run makes several checks at a time, and tells of their findings in order, each
// as soon as it can. If offline is set, remote checks are skipped.
func Run(ctx context.Context, checks []Check, offline bool, tell func(Finding)) {
	var looking sync.WaitGroup
	defer looking.Wait()
	slots := make(chan struct{}, atOnce)
	results := make([]chan []Finding, len(checks))
	for i, c := range checks {
		results[i] = make(chan []Finding, 1)
		if c.Remote && offline {
			c = Known(c.Name, Skipped, "not tried, because of --offline")
		}
		looking.Go(func() {
			slots <- struct{}{}
			defer func() { <-slots }()
			ctx, cancel := context.WithTimeoutCause(ctx, patience+c.Longer, fmt.Errorf("no answer came in %s", patience+c.Longer))
			defer cancel()
			n := Notes{check: c.Name}
			c.Look(ctx, &n)
			results[i] <- n.findings
		})
	}
	for _, result := range results {
		for _, f := range <-result {
			if ctx.Err() == nil {
				tell(f)
			}
		}
	}
}
