package runner

import (
	"context"
	"time"

	"reins/internal/core/run"
	"reins/internal/wire/bridgeapi"
	"reins/internal/wire/link"
)

// check is a question for the gateway's policy. It is asked on each connection until answered.
type check struct {
	frame  link.Frame
	answer chan run.PolicyDecision
}

// adopt sets the connection, and returns the checks that must be asked on it.
func (r *Runner) adopt(s *session) (frames []link.Frame) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.session = s
	if s == nil {
		return nil
	}
	for _, c := range r.checks {
		if s.can(link.CapPolicyCheck) {
			frames = append(frames, c.frame)
		} else {
			c.settle(unanswered)
		}
	}
	return frames
}

var unanswered = run.PolicyDecision{Effect: run.Deny, Reason: "the gateway could not be asked"}

func (c *check) settle(ruling run.PolicyDecision) {
	select {
	case c.answer <- ruling:
	default:
	}
}

func (r *Runner) answer(f link.Frame) {
	ruling := unanswered
	if run.Decode(f.Payload, &ruling) != nil || ruling.Effect != run.Allow && ruling.Effect != run.Ask {
		ruling.Effect = run.Deny
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if c := r.checks[f.MsgID]; c != nil {
		c.settle(ruling)
	}
}

// Refer implements guard.Guard.Refer. Only an intent's action, tool and hash are
// sent. While the link is down it waits, and in the end that counts as a denial.
func (r *Runner) Refer(ctx context.Context, about run.Run, i run.Intent) (ruling run.PolicyDecision, err error) {
	c := &check{link.About(about, link.TypeCheck, bridgeapi.Claim{Action: i.Action, Tool: i.Tool, Hash: i.Hash}.Checked()), make(chan run.PolicyDecision, 1)}
	r.mu.Lock()
	s := r.session
	r.checks[c.frame.MsgID] = c
	r.mu.Unlock()
	defer func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		delete(r.checks, c.frame.MsgID)
	}()
	if s != nil && s.can(link.CapPolicyCheck) {
		s.Send(c.frame)
	} else if s != nil {
		c.settle(unanswered)
	}
	select {
	case <-ctx.Done():
		return ruling, context.Cause(ctx)
	case ruling = <-c.answer:
		return ruling, nil
	case <-time.After(r.opts.Patience):
		return unanswered, nil
	}
}
