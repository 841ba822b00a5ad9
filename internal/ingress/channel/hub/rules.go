package hub

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
	"time"

	"reins/internal/core/run"
	"reins/internal/core/session"
	"reins/internal/ingress/channel"
)

// rules are channel.Rules with their defaults, and each id in the service's form.
type rules channel.Rules

func checkRules(given channel.Rules, traits channel.Traits, findAgent func(string) (string, error)) (r rules, err error) {
	id := func(field, text string, parse func(string) (string, error)) string {
		id, problem := parse(strings.TrimSpace(text))
		if problem != nil && err == nil {
			err = run.BadField(field, "%v", problem)
		}
		return id
	}
	ids := func(field string, list channel.IDs, parse func(string) (string, error)) channel.IDs {
		list = slices.Clone(list)
		for i, text := range list {
			if text != channel.Anyone || field == "owner" {
				list[i] = id(field+"."+strconv.Itoa(i), text, parse)
			}
		}
		return list
	}
	agent := func(name string) (string, error) { return findAgent(strings.ToLower(name)) }

	if slices.Contains(given.Owner, channel.Anyone) {
		return r, run.BadField("owner", "cannot be *, which would give anybody your tools and your conversation: use allow_from")
	}
	r = rules{
		Agent: id("agent", cmp.Or(given.Agent, session.DefaultAgent), agent),
		Owner: ids("owner", given.Owner, traits.Person), AllowFrom: ids("allow_from", given.AllowFrom, traits.Person), Groups: ids("groups", given.Groups, traits.Group),
		MaxAge: cmp.Or(given.MaxAge, run.Duration(12*time.Hour)), MessagesPerHour: cmp.Or(given.MessagesPerHour, 240),
	}
	for i, b := range given.Bindings {
		field := "bindings." + strconv.Itoa(i)
		if b.Person+b.Group == "" {
			return r, run.BadField(field, "needs a person, a group or both")
		}
		if b.Person != "" {
			b.Person = id(field+".person", b.Person, traits.Person)
		}
		if b.Group != "" {
			b.Group = id(field+".group", b.Group, traits.Group)
		}
		if b.Agent != "" {
			b.Agent = id(field+".agent", b.Agent, agent)
		}
		r.Bindings = append(r.Bindings, b)
	}
	return r, err
}

func isListed(list channel.IDs, ids []string) bool {
	return slices.ContainsFunc(list, func(id string) bool { return id == channel.Anyone || slices.Contains(ids, id) })
}

func idsOf(p channel.Person) []string { return append([]string{p.ID}, p.Aliases...) }

// findBinding returns the first binding that fits a message, or none. One that names
// no group is for direct messages alone.
func (r rules) findBinding(m channel.Message) channel.Binding {
	for _, b := range r.Bindings {
		where := slices.Contains(m.Groups, b.Group) || b.Group == "" && len(m.Groups) == 0
		if where && (b.Person == "" || slices.Contains(idsOf(m.From), b.Person)) {
			return b
		}
	}
	return channel.Binding{}
}
