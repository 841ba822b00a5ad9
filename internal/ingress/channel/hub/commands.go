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
	ownerOnly   bool
	handle      func(l *managedChannel, ctx context.Context, t inbound, args []string) (answer string, err error)
	args        []string
}

func commands() []command {
	return []command{
		{name: "new", usage: "start a new conversation", handle: (*managedChannel).handleNew},
		{name: "stop", usage: "stop what is being worked on", handle: (*managedChannel).handleStop},
		{name: "status", usage: "show this conversation's state", handle: (*managedChannel).handleStatus},
		{name: "help", usage: "list the commands", handle: (*managedChannel).handleHelp},
		{name: "model", usage: "show the models, or change to one: `/model NAME`", ownerOnly: true, handle: (*managedChannel).handleModel},
		{name: "verbose", usage: "show each tool call, or stop: `/verbose on`, `/verbose off`", ownerOnly: true, handle: (*managedChannel).handleVerbose},
		{name: "approve", usage: "allow a step: `/approve ID`, or `/approve ID always`", ownerOnly: true, handle: decideCommand(run.Approved)},
		{name: "deny", usage: "refuse a step: `/deny ID`", ownerOnly: true, handle: decideCommand(run.Denied)},
	}
}

// parseCommand reads a command. It may begin with ! too, since Slack keeps what
// begins with / for itself. Any other text, however it begins, is for the agent.
func parseCommand(text string) (cmd command, ok bool) {
	words := strings.Fields(run.Head(text, 512))
	if len(words) == 0 || len(words) > 3 || !strings.ContainsAny(words[0][:1], "/!") {
		return cmd, false
	}
	name := strings.ToLower(words[0][1:])
	name = cmp.Or(map[string]string{"reset": "new", "start": "help"}[name], name)
	all := commands()
	i := slices.IndexFunc(all, func(cmd command) bool { return cmd.name == name })
	if i < 0 {
		return cmd, false
	}
	all[i].args = words[1:]
	return all[i], true
}

// withCommandPrefix writes the commands in the hub's own words as the service lets them be typed.
func (c *managedChannel) withCommandPrefix(text string) string {
	for _, cmd := range commands() {
		if c.traits.KeepsSlash {
			text = strings.ReplaceAll(text, "/"+cmd.name, "!"+cmd.name)
		}
	}
	return text
}

func (c *managedChannel) runCommand(ctx context.Context, t inbound, cmd command) (string, error) {
	if cmd.ownerOnly && !t.sender.Owner {
		c.Ignore(reasonNotOwner, t.From.ID)
		return c.withCommandPrefix("Only the owner can use /" + cmd.name + "."), nil
	}
	answer, err := cmd.handle(c, ctx, t, cmd.args)
	return c.withCommandPrefix(answer), err
}

func (c *managedChannel) handleHelp(_ context.Context, t inbound, _ []string) (string, error) {
	lines := []string{"Write to me as you would to a person. There are also these commands:", ""}
	for _, cmd := range commands() {
		if t.sender.Owner || !cmd.ownerOnly {
			lines = append(lines, "- /"+cmd.name+": "+cmd.usage)
		}
	}
	return strings.Join(lines, "\n"), nil
}

func (c *managedChannel) handleNew(ctx context.Context, t inbound, _ []string) (string, error) {
	_, err := c.hub.opts.Engine.ResetSession(ctx, t.session.String())
	return "This is a new conversation.", err
}

func (c *managedChannel) handleStop(ctx context.Context, t inbound, _ []string) (string, error) {
	stopped, err := c.hub.opts.Engine.CancelSession(ctx, t.session.String())
	if len(stopped) == 0 {
		return "Nothing is being worked on.", err
	}
	return "Stopped.", err
}

// loadSession returns a turn's session, which need not have begun.
func (c *managedChannel) loadSession(ctx context.Context, t inbound) (run.Session, error) {
	s, err := c.hub.store.Session(ctx, t.session.String())
	if errors.Is(err, store.ErrNotFound) {
		return run.NewSession(t.session), nil
	}
	return s, err
}

func (c *managedChannel) handleStatus(ctx context.Context, t inbound, _ []string) (string, error) {
	s, err := c.loadSession(ctx, t)
	if err != nil {
		return "", err
	}
	open, err := c.hub.store.OpenRuns(ctx, s.Key, 1000)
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

func (c *managedChannel) handleModel(ctx context.Context, t inbound, args []string) (string, error) {
	if len(args) == 0 {
		s, err := c.loadSession(ctx, t)
		var aliases []string
		for _, m := range c.hub.opts.Models.List() {
			aliases = append(aliases, m.Alias)
		}
		return markup.Literal(fmt.Sprintf("The model is %s. Send /model with %s.", cmp.Or(s.ModelOverride, "the agent's own"), run.Choices(append(aliases, "reset")))), err
	}
	name := args[0]
	if _, err := c.hub.opts.Models.Find(name); err != nil {
		if name != "reset" && name != "default" {
			return "", err
		}
		name = ""
	}
	_, err := c.hub.opts.Engine.UpdateSession(ctx, t.session.String(), func(s *run.Session) error {
		s.ModelOverride = name
		return nil
	})
	return "The model is now " + markup.Literal(cmp.Or(name, "the agent's own")) + ".", err
}

func (c *managedChannel) handleVerbose(ctx context.Context, t inbound, args []string) (string, error) {
	if len(args) != 1 {
		return "Send `/verbose on` or `/verbose off`.", nil
	}
	s, err := c.hub.opts.Engine.UpdateSession(ctx, t.session.String(), func(s *run.Session) error {
		s.Verbose = strings.ToLower(args[0])
		return nil
	})
	return "Verbose is " + s.Verbose + ".", err
}
