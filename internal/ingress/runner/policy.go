package runner

import (
	"context"
	"time"

	"reins/internal/core/run"
	"reins/internal/wire/bridgeapi"
	"reins/internal/wire/link"
)

// policyCheck is a question for the gateway's policy. It is asked on each connection until answered.
type policyCheck struct {
	frame  link.Frame
	answer chan run.PolicyDecision
}

// setConn sets the connection, and returns the checks that must be asked on it.
func (r *Runner) setConn(c *conn) (frames []link.Frame) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.conn = c
	if c == nil {
		return nil
	}
	for _, check := range r.checks {
		if c.supports(link.CapPolicyCheck) {
			frames = append(frames, check.frame)
		} else {
			check.resolve(denyUnanswered)
		}
	}
	return frames
}

var denyUnanswered = run.PolicyDecision{Effect: run.Deny, Reason: "the gateway could not be asked"}

func (c *policyCheck) resolve(decision run.PolicyDecision) {
	select {
	case c.answer <- decision:
	default:
	}
}

func (r *Runner) handlePolicyDecision(f link.Frame) {
	decision := denyUnanswered
	if run.Decode(f.Payload, &decision) != nil || decision.Effect != run.Allow && decision.Effect != run.Ask {
		decision.Effect = run.Deny
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if check := r.checks[f.MsgID]; check != nil {
		check.resolve(decision)
	}
}

// Refer implements guard.Guard.Refer. Only an intent's action, tool and hash are
// sent. While the link is down it waits, and in the end that counts as a denial.
func (r *Runner) Refer(ctx context.Context, about run.Run, i run.Intent) (decision run.PolicyDecision, err error) {
	check := &policyCheck{link.About(about, link.TypeCheck, bridgeapi.Claim{Action: i.Action, Tool: i.Tool, Hash: i.Hash}.Checked()), make(chan run.PolicyDecision, 1)}
	r.mu.Lock()
	c := r.conn
	r.checks[check.frame.MsgID] = check
	r.mu.Unlock()
	defer func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		delete(r.checks, check.frame.MsgID)
	}()
	if c != nil && c.supports(link.CapPolicyCheck) {
		c.Send(check.frame)
	} else if c != nil {
		check.resolve(denyUnanswered)
	}
	select {
	case <-ctx.Done():
		return decision, context.Cause(ctx)
	case decision = <-check.answer:
		return decision, nil
	case <-time.After(r.opts.Patience):
		return denyUnanswered, nil
	}
}
