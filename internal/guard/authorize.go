package guard

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"path/filepath"
	"slices"

	"reins/internal/core/audience"
	"reins/internal/core/run"
	"reins/internal/guard/leak"
	"reins/internal/guard/policy"
	"reins/internal/host/workspace"
)

// evaluate returns the strictest verdict of the built-in restrictions, the agent's policy, the
// runner's own policy and the policies of the agents that delegated the run. It audits nothing and
// asks nobody.
func (g *runGuard) evaluate(i run.Intent) policy.Verdict {
	if g.run.From.NoTools {
		return policy.Verdict{Effect: run.Deny, Reason: "whoever asked may use no tools"}
	}
	// Only the built-in agent has private memory. Another agent's workspace may be a repository
	// that happens to have a memory folder.
	if g.agent.Capabilities.Memory && audience.IsHidden(g.run, i.Path) {
		return policy.Verdict{Effect: run.Deny, Reason: "it is private to somebody outside this conversation"}
	}
	mayWrite := i.Command != "" || i.Path != "" && i.Action == run.ActionApplyPatch
	if g.agent.DLP != run.DLPOff && mayWrite && leak.HasMarker(i.Summary) {
		return policy.Verdict{Effect: run.Deny, Reason: "it holds a redaction marker, which would be written over the real value"}
	}
	if i.Reads {
		if v := g.evaluate(run.Intent{Action: run.ActionReadFile, Tool: i.Tool, Path: i.Path}); v.Effect == run.Deny {
			return v
		}
	}
	request := policy.Request{
		Action: i.Action, Tool: i.Tool, Command: i.Command, Path: i.Path, Host: i.Host, Target: i.Target, Score: int(g.score.Load()),
		Resolve: func(name string) (string, bool) {
			if i.Dir != "" && !filepath.IsAbs(name) {
				name = i.Dir + "/" + name
			}
			path, err := cmp.Or(workspace.Workspace(i.Root), g.Roots.WorkspaceOf(g.agent)).Resolve(name)
			return string(path), err == nil
		},
	}
	applyPolicy := func(rules run.Policy) policy.Verdict {
		if i.AskByDefault {
			rules.Default = cmp.Or(rules.Default, run.Ask)
		} else if i.AllowByDefault {
			rules.Default = cmp.Or(rules.Default, run.Allow)
		}
		return policy.Evaluate(rules, request)
	}
	v := applyPolicy(g.agent.Policy)
	if runnerPolicy := g.agent.RunnerPolicy; runnerPolicy.Default != "" || len(runnerPolicy.Rules) > 0 {
		runnerPolicy.Default = cmp.Or(runnerPolicy.Default, run.Allow)
		local := policy.Evaluate(runnerPolicy, request)
		local.Reason = "the runner's " + local.Reason
		v = policy.Stricter(v, local)
	}
	if parent := g.run.Options.Parent; parent != nil {
		for _, ancestor := range parent.Ancestors {
			request.Score = ancestor.Score
			inherited := applyPolicy(ancestor.Policy)
			inherited.Reason = "agent " + ancestor.Agent + "'s " + inherited.Reason
			v = policy.Stricter(v, inherited)
		}
	}
	return v
}

// refreshAndAskGateway rereads the credit score if a rule depends on it, because the score can drop
// during a run. On a runner, it also returns the gateway's verdict on an outside agent's claim,
// which is an intent with a Hash. The gateway cannot evaluate other intents, whose commands and
// paths must stay on the runner.
func (g *runGuard) refreshAndAskGateway(ctx context.Context, i run.Intent) (v policy.Verdict, err error) {
	var decision run.PolicyDecision
	scored := slices.ContainsFunc(slices.Concat(g.agent.Policy.Rules, g.agent.RunnerPolicy.Rules), func(r run.Rule) bool { return r.MinScore > 0 })
	switch {
	case g.AskGateway != nil && (scored || i.Hash != ""):
		decision, err = g.AskGateway(ctx, g.run, i)
	case scored:
		err = g.RetryStorage(ctx, func() (err error) {
			decision.Score, err = g.Score(ctx, g.agent.ID)
			return err
		})
	}
	g.score.Store(int64(decision.Score))
	if i.Hash != "" {
		v = policy.Verdict{Effect: decision.Effect, Reason: decision.Reason}
	}
	return v, err
}

// hash identifies an intent and its workspace, to bind a decision to that exact action. Standing
// approvals are stored under this hash, so changing its input would invalidate them.
func (g *runGuard) hash(i run.Intent) string {
	if i.Hash != "" {
		return i.Hash
	}
	// A default workspace is identified by the agent's id, so that the hash is the same on every
	// node.
	where := cmp.Or(g.agent.Workspace, g.agent.ID)
	return fmt.Sprintf("%x", sha256.Sum256(run.JSON([]string{g.Salt + where, string(i.Action), i.Tool, i.Command, i.Path, i.Host, i.Summary})))
}

// Covers implements run.Guard.
func (g *runGuard) Covers(folder run.Intent, file string) bool {
	v := g.evaluate(run.Intent{Action: folder.Action, Tool: folder.Tool, Path: file})
	return v.Effect == run.Allow || v.Effect == run.Ask && v == g.evaluate(folder)
}

// Evaluate implements run.Guard.
func (g *runGuard) Evaluate(ctx context.Context, i run.Intent) (run.Effect, string, error) {
	if i.Evaluated {
		return run.Ask, "", nil
	}
	gatewayVerdict, err := g.refreshAndAskGateway(ctx, i)
	if err != nil {
		return run.Deny, "", err
	}
	v := policy.Stricter(g.evaluate(i), gatewayVerdict)
	entry := run.AuditEntry{Kind: run.AuditPolicy, Action: i.Action, Tool: i.Tool, Hash: g.hash(i)}
	if v.Effect == run.Ask && i.Command != "" {
		err = g.RetryStorage(ctx, func() (err error) {
			grants, err := g.Store.Grants(ctx, g.agent.ID, g.run.ID, entry.Hash)
			if len(grants) > 0 {
				entry.Approval = grants[0].ID
			}
			return err
		})
		if entry.Approval != "" {
			v = policy.Verdict{Effect: run.Allow, Reason: "a standing approval"}
		}
	}
	entry.Decision = string(v.Effect)
	entry.Reason = v.Reason
	if err == nil {
		err = g.audit(ctx, entry)
	}
	if err != nil {
		return run.Deny, "", err
	}
	return v.Effect, v.Reason, nil
}

// Authorize implements run.Guard.
func (g *runGuard) Authorize(ctx context.Context, key string, i run.Intent) error {
	_, err := g.authorize(ctx, key, i, false)
	return err
}

// RequireApproval implements run.Guard.
func (g *runGuard) RequireApproval(ctx context.Context, key string, i run.Intent) (by string, err error) {
	return g.authorize(ctx, key, i, true)
}

// authorize applies policy and, where policy says to ask, waits for a person. With alwaysAsk it also
// asks where policy allows.
func (g *runGuard) authorize(ctx context.Context, key string, i run.Intent, alwaysAsk bool) (by string, err error) {
	switch effect, reason, err := g.Evaluate(ctx, i); {
	case err != nil:
		return "", err
	case effect == run.Deny:
		return "policy", run.Errorf(run.CodeDenied, "policy denies this (%s)", reason)
	case effect == run.Allow && !alwaysAsk:
		return "policy", nil
	}
	a := run.Approval{
		RunID: g.run.ID, Key: key, Agent: g.agent.ID, SessionKey: g.run.SessionKey, ExpiresAt: i.ExpiresAt,
		Action: i.Action, Tool: i.Tool, Hash: g.hash(i), Summary: i.Summary,
	}
	if i.Command != "" && policy.Grantable(i.Command) {
		a.GrantHash = a.Hash
		a.Question = run.Question{Reason: "A rule asks about it.", Choices: run.Scopes, Covers: "this exact command"}
	}
	if g.agent.DLP != run.DLPOff {
		a.Summary, _ = g.Scanner.Redact(a.Summary)
	}
	recordState := func(a run.Approval) error {
		step := run.ApprovalStep{ID: a.ID, State: a.State, Action: a.Action, Tool: a.Tool}
		return g.Record(ctx, run.Step{Events: []run.Event{run.NewEvent(run.StreamApproval, step)}})
	}
	err = g.Idle(ctx, run.WaitingApproval, func() (err error) {
		question := a
		err = g.RetryStorage(ctx, func() (err error) {
			a, err = g.Approvals.Ask(ctx, question, recordState)
			return err
		})
		if err != nil {
			return err
		}
		return recordState(a)
	})
	switch {
	case err != nil:
		return "", err
	case a.State == run.Approved:
		return a.DecidedBy, nil
	case a.State == run.Denied:
		return a.DecidedBy, run.Errorf(run.CodeDenied, "a person denied this")
	}
	return "expiry", run.Errorf(run.CodeDenied, "nobody approved this in time, which counts as a denial")
}
