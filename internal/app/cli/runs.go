package cli

import (
	"strings"

	"reins/client"
)

type runsCmd struct {
	List    runsList    `cmd:"" default:"withargs" help:"List runs, newest first."`
	Show    runsShow    `cmd:"" help:"Show a run."`
	Follow  runsFollow  `cmd:"" help:"Print a run from its start until it has ended."`
	Cancel  runsCancel  `cmd:"" help:"Cancel a run."`
	Verdict runsVerdict `cmd:"" help:"Give a run a thumb up or down, which moves its agent's credit."`
}

type runsList struct {
	listFlags
	Agent   string `help:"Only this agent's." placeholder:"ID"`
	State   string `help:"Only runs in this state." placeholder:"STATE"`
	Session string `help:"Only this session's." placeholder:"KEY"`
}

func (l runsList) Run(e *env, c *client.Client) error {
	list, err := c.Runs(e.ctx, client.RunQuery{Page: l.page(), Agent: l.Agent, State: client.State(l.State), SessionKey: l.Session})
	if err != nil {
		return err
	}
	return e.show(list, func() {
		table(e, list.Runs, list.NextCursor, "no runs: `reins run hello` makes one", "ID\tAGENT\tSTATE\tCREATED\tCOST\tMESSAGE", func(r client.Run) []string {
			return []string{r.ID, r.Agent, string(r.State), when(r.CreatedAt), dollars(r.Usage.CostUSD), brief(r.Message)}
		})
	})
}

type runsShow struct {
	ID string `arg:"" help:"The run's id."`
}

func (s runsShow) Run(e *env, c *client.Client) error {
	r, err := c.Run(e.ctx, s.ID)
	if err != nil {
		return err
	}
	var failure, delivery string
	if r.Error != nil {
		failure = r.Error.Message + " (" + r.Error.Code + ")"
	}
	if d := r.Delivery; d != nil {
		delivery = strings.TrimSuffix(d.State+": "+d.Error, ": ")
	}
	return e.show(r, func() {
		e.fields("id", r.ID, "agent", r.Agent, "runner", r.Runner, "session", r.SessionKey, "state", string(r.State),
			"created", when(r.CreatedAt), "started", when(r.StartedAt), "ended", when(r.EndedAt),
			"model", r.Model.Name, "usage", spent(r.Usage), "route", strings.TrimSpace(r.Route.Channel+" "+r.Route.To), "delivery", delivery,
			"message", r.Message, "output", r.Output, "result", string(r.Result), "error", failure, "verdict", r.Verdict, "credit", reasonOf(r.Credit))
	})
}

type runsFollow runsShow

func (f runsFollow) Run(e *env, c *client.Client) error {
	if _, err := c.Run(e.ctx, f.ID); err != nil {
		return err
	}
	return e.follow(c, f.ID)
}

type runsCancel runsShow

func (x runsCancel) Run(e *env, c *client.Client) error {
	r, err := c.Cancel(e.ctx, x.ID)
	if err == nil {
		r, err = c.Wait(e.ctx, x.ID)
	}
	if err != nil {
		return err
	}
	return e.show(r, func() { e.printf("%s %s\n", r.ID, r.State) })
}

type runsVerdict struct {
	runsShow
	Verdict string `arg:"" enum:"up,down,none" help:"up, down, or none to clear it."`
}

func (v runsVerdict) Run(e *env, c *client.Client) error {
	r, err := c.SetVerdict(e.ctx, v.ID, strings.TrimSuffix(v.Verdict, "none"))
	if err != nil {
		return err
	}
	return e.show(r, func() { e.printf("%s\n", reasonOf(r.Credit)) })
}

func reasonOf(c *client.Credit) string {
	if c == nil {
		return ""
	}
	return c.Reason
}
