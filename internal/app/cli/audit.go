package cli

import (
	"fmt"
	"strconv"
	"strings"

	"reins/client"
)

type auditCmd struct {
	List   auditList   `cmd:"" default:"withargs" help:"List decisions, newest first."`
	Verify auditVerify `cmd:"" help:"Check that no entry has been changed or removed."`
}

type auditList struct {
	listFlags
	RunID string `help:"Only this run's." name:"run" placeholder:"ID"`
}

func (cmd auditList) Run(e *env, c *client.Client) error {
	list, err := c.Audit(e.ctx, client.AuditQuery{Page: cmd.page(), RunID: cmd.RunID})
	if err != nil {
		return err
	}
	return e.show(list, func() {
		table(e, list.Entries, list.NextCursor, "no decisions yet", "SEQ\tTIME\tAGENT\tKIND\tDECISION\tACTION\tBY\tREASON", func(a client.AuditEntry) []string {
			if a.ReportedByAgent {
				a.Actor = "(the agent's claim)"
			}
			return []string{strconv.FormatInt(a.Seq, 10), formatTime(a.Time), a.Agent, a.Kind, a.Decision, strings.TrimSpace(a.Action + " " + a.Tool), a.Actor, preview(a.Reason)}
		})
	})
}

type auditVerify struct {
	Anchor string `help:"A head that an earlier check printed, which must still be in the log." placeholder:"HEAD"`
}

func (cmd auditVerify) Run(e *env, c *client.Client) error {
	verdict, err := c.VerifyAudit(e.ctx, cmd.Anchor)
	if err != nil {
		return err
	}
	err = e.show(verdict, func() {
		if verdict.OK {
			e.printFields("intact", strconv.FormatInt(verdict.Entries, 10)+map[bool]string{true: " entry", false: " entries"}[verdict.Entries == 1], "head", verdict.Head)
		}
	})
	if !verdict.OK {
		return fmt.Errorf("the audit log is not intact: %s", verdict.Problem)
	}
	return err
}
