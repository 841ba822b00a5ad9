package runner

import (
	"context"
	"time"

	"reins/internal/core/run"
	"reins/internal/wire/bridgeapi"
	"reins/internal/wire/link"
)

// policyCheck is a request for the gateway's policy decision. It is resent on each new connection
// until it is answered.
type policyCheck struct {
	frame  link.Frame
	answer chan run.PolicyDecision
}

// setConn sets the current connection, which may be nil. It returns the pending policy checks, for
// the caller to resend.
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

// CheckPolicy asks the gateway for a policy decision, and is meant for guard.Guard.AskGateway. It sends only
// the intent's action, tool and hash. If the link is down it waits, and returns a denial when the
// timeout passes.
func (r *Runner) CheckPolicy(ctx context.Context, current run.Run, i run.Intent) (decision run.PolicyDecision, err error) {
	claim := bridgeapi.Claim{Action: i.Action, Tool: i.Tool, Hash: i.Hash}.Sanitized()
	check := &policyCheck{link.NewForRun(current, link.TypeCheck, claim), make(chan run.PolicyDecision, 1)}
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
	case <-time.After(r.opts.WaitTimeout):
		return denyUnanswered, nil
	}
}
