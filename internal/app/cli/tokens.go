package cli

import (
	"strings"

	"reins/client"
)

type tokensCmd struct {
	List   tokensList   `cmd:"" default:"withargs" help:"List tokens."`
	Create tokensCreate `cmd:"" help:"Create a token, and print it once."`
	Revoke tokensRevoke `cmd:"" help:"Revoke a token."`
}

type tokensList struct{ listFlags }

func (cmd tokensList) Run(e *env, c *client.Client) error {
	list, err := c.Tokens(e.ctx, cmd.page())
	if err != nil {
		return err
	}
	const empty = "no tokens but the gateway's own: `reins tokens create NAME` makes one"
	t := table{headings: "NAME\tSCOPES\tCREATED", empty: empty, next: list.NextCursor}
	for _, token := range list.Tokens {
		t.add(token.Name, strings.Join(token.Scopes, ","), formatTime(token.CreatedAt))
	}
	return e.showTable(list, t)
}

type tokensCreate struct {
	Name   string   `arg:"" help:"A descriptive name."`
	Scopes []string `help:"Any of read, run, approve and admin." default:"run" aliases:"scope"`
}

func (cmd tokensCreate) Run(e *env, c *client.Client) error {
	t, err := c.CreateToken(e.ctx, client.TokenRequest{Name: cmd.Name, Scopes: cmd.Scopes})
	if err != nil {
		return err
	}
	return e.show(t, func() {
		e.printf("%s\n", t.Secret)
		e.noticef("keep this token now: it cannot be shown again")
	})
}

type tokensRevoke struct {
	Name string `arg:"" help:"The token's name."`
}

func (cmd tokensRevoke) Run(e *env, c *client.Client) error { return c.RevokeToken(e.ctx, cmd.Name) }
