package job

import (
	"testing"

	"reins/internal/testkit/expect"
)

const (
	waiting   = `"state":"waiting_approval"`
	waitingA1 = waiting + `,"approvalId":"a1"`
)

func TestApprovalIsRelayedOnce(t *testing.T) {
	g := attach(t, setup{})
	for _, c := range []struct {
		frame, decision string
		unlisted        bool
	}{{waitingA1, "approved", false}, {waitingA1, "denied", false}, {waiting, "approved", false}, {waitingA1, "approved", true}} {
		if c.unlisted {
			g.agent.override(getApprovals, reply(404, `{"error":"not_found"}`))
		}
		id, j := g.begin()
		j.ask("a1", j.id)
		j.emit("job.event", c.frame)
		j.emit("job.event", c.frame)
		approval := g.waitForApproval()
		want(t, approval, "run_id", id, "action", "RUN_SHELL_FREEFORM", "tool", "run_command", "request_hash", hash, "summary", summary)
		want(t, g.get("/api/runs/"+id), "state", "waiting_approval")
		j.change(func() { j.breaks = 1 })
		expect.Equal(t, "deciding", g.decide(approval, c.decision), 200)
		expect.Equal(t, "deciding again", g.decide(approval, c.decision), 409)
		want(t, next(t, j.decisions), "decision", c.decision, "decidedBy", g.get("/api/approvals/"+approval.Get("id").Str).Get("decided_by").Str)
		j.finish("no_change")
		want(t, g.waitForEnd(id), "state", "succeeded")
		expect.Equal(t, "further decisions", len(j.decisions), 0)
		want(t, g.get("/api/approvals?run_id="+id), "approvals.#", 1)
		expect.Lacks(t, g.events(id, "").Raw+g.get("/api/audit").Raw+g.Log(), "approvers only")
	}
}

func TestDenialsThatNobodyGave(t *testing.T) {
	t.Parallel()
	for by, s := range map[string]setup{
		"expiry": {yaml: "approvals: {timeout: 100ms}"},
		"policy": {agent: "policy: {default: deny}"},
		"reins":  {}, // the request is another job's
	} {
		t.Run(by, func(t *testing.T) {
			g := attach(t, s)
			_, j := g.begin()
			j.ask("a1", map[bool]string{false: j.id, true: "another"}[by == "reins"])
			j.emit("job.event", waitingA1)
			want(t, next(t, j.decisions), "decision", "denied", "decidedBy", by)
		})
	}
}

func TestApprovalEndsWithItsRun(t *testing.T) {
	g := attach(t, setup{})
	for _, state := range []string{"cancelled", "succeeded"} {
		id, j := g.begin()
		j.ask("a1", j.id)
		j.emit("job.event", waitingA1)
		approval := g.waitForApproval()
		if state == "cancelled" {
			g.cancel(id)
			next(t, j.cancels)
		}
		j.finish("no_change")
		want(t, g.waitForEnd(id), "state", state)
		expect.Equal(t, "deciding", g.decide(approval, "approved"), 409)
		expect.Equal(t, "decisions", len(j.decisions), 0)
	}
}

func TestApprovalThatCannotBeRelayedFailsTheRun(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		frame, route string
		status       int
		body         string
	}{
		"no list":          {waiting, getApprovals, 404, `{}`},
		"unusable id":      {waiting, getApprovals, 200, `{"approvals":[{"approvalId":"free text"}]}`},
		"request refused":  {waitingA1, getApproval, 500, `{}`},
		"request garbled":  {waitingA1, getApproval, 200, `<html>`},
		"decision refused": {waitingA1, postApproval, 400, `{}`},
	} {
		t.Run(name, func(t *testing.T) {
			g := attach(t, setup{agent: "cancel_grace: 1ms, policy: {default: deny}, budget: {timeout: 10s}"})
			g.agent.override(c.route, reply(c.status, c.body))
			id, j := g.begin()
			j.ask("a1", j.id)
			j.emit("job.event", c.frame)
			want(t, g.waitForEnd(id), "state", "failed", "error.code", "agent_unavailable")
		})
	}
}
