package hub

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"reins/internal/core/run"
	"reins/internal/core/store"
	"reins/internal/ingress/channel/markup"
)

// command is something that a chat can tell the gateway itself.
type command struct {
	name, usage string
	forOwner    bool
	do          func(l *link, ctx context.Context, t turn, args []string) (answer string, err error)
	args        []string
}

func commands() []command {
	return []command{
		{name: "new", usage: "start a new conversation", do: (*link).reset},
		{name: "stop", usage: "stop what is being worked on", do: (*link).stop},
		{name: "status", usage: "show this conversation's state", do: (*link).report},
		{name: "help", usage: "list the commands", do: (*link).help},
		{name: "model", usage: "show the models, or change to one: `/model NAME`", forOwner: true, do: (*link).model},
		{name: "verbose", usage: "show each tool call, or stop: `/verbose on`, `/verbose off`", forOwner: true, do: (*link).verbose},
		{name: "approve", usage: "allow a step: `/approve ID`, or `/approve ID always`", forOwner: true, do: decide(run.Approved)},
		{name: "deny", usage: "refuse a step: `/deny ID`", forOwner: true, do: decide(run.Denied)},
	}
}

// parseCommand reads a command. It may begin with ! too, since Slack keeps what
// begins with / for itself. Any other text, however it begins, is for the agent.
func parseCommand(text string) (c command, ok bool) {
	words := strings.Fields(run.Head(text, 512))
	if len(words) == 0 || len(words) > 3 || !strings.ContainsAny(words[0][:1], "/!") {
		return c, false
	}
	name := strings.ToLower(words[0][1:])
	name = cmp.Or(map[string]string{"reset": "new", "start": "help"}[name], name)
	all := commands()
	i := slices.IndexFunc(all, func(c command) bool { return c.name == name })
	if i < 0 {
		return c, false
	}
	all[i].args = words[1:]
	return all[i], true
}

// spell writes the commands in the hub's own words as the service lets them be typed.
func (l *link) spell(text string) string {
	for _, c := range commands() {
		if l.traits.KeepsSlash {
			text = strings.ReplaceAll(text, "/"+c.name, "!"+c.name)
		}
	}
	return text
}

func (l *link) obey(ctx context.Context, t turn, c command) (string, error) {
	if c.forOwner && !t.sender.Owner {
		l.Ignore(notOwner, t.From.ID)
		return l.spell("Only the owner can use /" + c.name + "."), nil
	}
	answer, err := c.do(l, ctx, t, c.args)
	return l.spell(answer), err
}

func (l *link) help(_ context.Context, t turn, _ []string) (string, error) {
	lines := []string{"Write to me as you would to a person. There are also these commands:", ""}
	for _, c := range commands() {
		if t.sender.Owner || !c.forOwner {
			lines = append(lines, "- /"+c.name+": "+c.usage)
		}
	}
	return strings.Join(lines, "\n"), nil
}

func (l *link) reset(ctx context.Context, t turn, _ []string) (string, error) {
	_, err := l.hub.opts.Engine.ResetSession(ctx, t.session.String())
	return "This is a new conversation.", err
}

func (l *link) stop(ctx context.Context, t turn, _ []string) (string, error) {
	stopped, err := l.hub.opts.Engine.CancelSession(ctx, t.session.String())
	if len(stopped) == 0 {
		return "Nothing is being worked on.", err
	}
	return "Stopped.", err
}

// sessionOf returns a turn's session, which need not have begun.
func (l *link) sessionOf(ctx context.Context, t turn) (run.Session, error) {
	s, err := l.hub.store.Session(ctx, t.session.String())
	if errors.Is(err, store.ErrNotFound) {
		return run.NewSession(t.session), nil
	}
	return s, err
}

func (l *link) report(ctx context.Context, t turn, _ []string) (string, error) {
	s, err := l.sessionOf(ctx, t)
	if err != nil {
		return "", err
	}
	open, err := l.hub.store.OpenRuns(ctx, s.Key, 1000)
	text := "Agent: " + markup.Literal(s.Agent) + "\nState: "
	switch len(open) {
	case 0:
		text += "idle"
	case 1:
		text += "working"
	default:
		text += fmt.Sprintf("working, with %d more in line", len(open)-1)
	}
	if t.sender.Owner {
		if name := cmp.Or(s.ModelOverride, s.Model.Name); name != "" {
			text += "\nModel: " + markup.Literal(name)
		}
		text += fmt.Sprintf("\nContext: %d tokens\nSpent: %d tokens, $%.4f\nSession: %s", s.ContextTokens, s.Usage.Tokens(), s.Usage.CostUSD, markup.Literal(s.Key))
	}
	return text, err
}

func (l *link) model(ctx context.Context, t turn, args []string) (string, error) {
	if len(args) == 0 {
		s, err := l.sessionOf(ctx, t)
		var aliases []string
		for _, m := range l.hub.opts.Models.List() {
			aliases = append(aliases, m.Alias)
		}
		return markup.Literal(fmt.Sprintf("The model is %s. Send /model with %s.", cmp.Or(s.ModelOverride, "the agent's own"), run.Choices(append(aliases, "reset")))), err
	}
	name := args[0]
	if _, err := l.hub.opts.Models.Find(name); err != nil {
		if name != "reset" && name != "default" {
			return "", err
		}
		name = ""
	}
	_, err := l.hub.opts.Engine.UpdateSession(ctx, t.session.String(), func(s *run.Session) error {
		s.ModelOverride = name
		return nil
	})
	return "The model is now " + markup.Literal(cmp.Or(name, "the agent's own")) + ".", err
}

func (l *link) verbose(ctx context.Context, t turn, args []string) (string, error) {
	if len(args) != 1 {
		return "Send `/verbose on` or `/verbose off`.", nil
	}
	s, err := l.hub.opts.Engine.UpdateSession(ctx, t.session.String(), func(s *run.Session) error {
		s.Verbose = strings.ToLower(args[0])
		return nil
	})
	return "Verbose is " + s.Verbose + ".", err
}
