package cli

import (
	"strings"

	"reins/client"
)

type approvalsCmd struct {
	List    approvalsList    `cmd:"" default:"withargs" help:"List the approvals that wait for a decision."`
	Show    approvalsShow    `cmd:"" help:"Show an approval."`
	Approve approvalsApprove `cmd:"" help:"Let the action go ahead."`
	Deny    approvalsDeny    `cmd:"" help:"Refuse the action."`
	Revoke  approvalsRevoke  `cmd:"" help:"End a standing approval."`
}

type approvalsList struct {
	listFlags
	State string `help:"pending, approved, denied, expired, standing or all." default:"pending" enum:"pending,approved,denied,expired,standing,all"`
}

func (cmd approvalsList) Run(e *env, c *client.Client) error {
	query := client.ApprovalQuery{Page: cmd.page(), Standing: cmd.State == "standing"}
	if !query.Standing && cmd.State != "all" {
		query.State = cmd.State
	}
	list, err := c.Approvals(e.ctx, query)
	if err != nil {
		return err
	}
	empty := "no approvals are " + strings.Replace(cmd.State, "all", "on record", 1)
	t := table{headings: "ID\tAGENT\tSTATE\tASKED\tACTION\tSUMMARY", empty: empty, next: list.NextCursor}
	for _, a := range list.Approvals {
		t.add(a.ID, a.Agent, approvalState(a), formatTime(a.CreatedAt), a.Action, preview(a.Summary))
	}
	return e.showTable(list, t)
}

func approvalState(a client.Approval) string {
	if a.Standing {
		return "standing"
	}
	return a.State
}

type approvalsShow struct {
	ID string `arg:"" help:"The approval's id."`
}

func (cmd approvalsShow) Run(e *env, c *client.Client) error {
	return e.showApproval(c.Approval(e.ctx, cmd.ID))
}

func (e *env) showApproval(a client.Approval, err error) error {
	if err != nil {
		return err
	}
	return e.show(a, func() {
		e.printFields("id", a.ID, "state", approvalState(a), "agent", a.Agent, "runner", a.Runner, "run", a.RunID,
			"action", a.Action, "tool", a.Tool, "hash", a.RequestHash,
			"asked", formatTime(a.CreatedAt), "expires", formatTime(a.ExpiresAt), "decided by", a.DecidedBy, "summary", a.Summary)
	})
}

type approvalsApprove struct {
	approvalsShow
	Always bool `help:"Let the agent run this exact command again without asking."`
}

func (cmd approvalsApprove) Run(e *env, c *client.Client) error {
	a, err := c.Decide(e.ctx, cmd.ID, client.Decision{Decision: "approved", Always: cmd.Always})
	if err == nil && cmd.Always && !a.Standing {
		e.noticef("approved only once: --always applies only to a command whose text fully determines what it runs")
	}
	return e.showApproval(a, err)
}

type approvalsDeny approvalsShow

func (cmd approvalsDeny) Run(e *env, c *client.Client) error {
	return e.showApproval(c.Decide(e.ctx, cmd.ID, client.Decision{Decision: "denied"}))
}

type approvalsRevoke approvalsShow

func (cmd approvalsRevoke) Run(e *env, c *client.Client) error {
	return e.showApproval(c.RevokeApproval(e.ctx, cmd.ID))
}
