package importer

import (
	"cmp"
	"slices"
	"strings"

	"reins/internal/core/session"
	"reins/internal/ingress/channel"
)

// stripPrefixes removes the mention syntax and the prefixes that the source allows around an id.
func (s *service) stripPrefixes(id string) string {
	if mention, ok := strings.CutPrefix(id, "<@"); ok {
		id = strings.Trim(mention, "!>")
	}
	for _, prefix := range []string{string(s.name) + ":", "teams:", "user:", "group:", "channel:"} {
		if len(id) > len(prefix) && strings.EqualFold(id[:len(prefix)], prefix) {
			id = id[len(prefix):]
		}
	}
	// Slack ids are upper case. They contain a digit, which distinguishes them from most names.
	if s.name == session.Slack && strings.ContainsAny(id, "0123456789") {
		id = strings.ToUpper(id)
	}
	return id
}

func (s *service) parsePerson(id string) (string, error) {
	return s.traits.ParsePerson(s.stripPrefixes(id))
}

func (s *service) parseGroup(id string) (string, error) {
	id = s.stripPrefixes(id)
	if s.name == session.IMessage && !strings.HasPrefix(id, "chat_") {
		id = "chat_id:" + id
	}
	return s.traits.ParseGroup(id)
}

// mapAllowList admits the people who could send direct messages in the source, through its
// allow-list or by pairing.
func (f *Folder) mapAllowList(s *service) {
	var given []string
	for _, n := range s.at("allowFrom", "dm.allowFrom").list() {
		given = append(given, toSetting(n))
	}
	paired := f.pairedSenders(s)
	policy := s.at("dmPolicy", "dm.policy").text()
	switch {
	case policy == "disabled" || s.at("dm.enabled").isFalse():
		f.addNote("%s accepted no direct messages, so nobody is listed there", s.name)
		return
	case policy == "allowlist" && f.product == "openclaw" && len(paired) > 0:
		f.addNote("%s: paired senders are left out, since its dmPolicy used only allowFrom: %s", s.name, strings.Join(paired, ", "))
	default:
		given = append(given, paired...)
	}
	for _, text := range given {
		value, known := f.expand(text)
		id, err := s.parsePerson(value)
		switch {
		case value == channel.Anyone:
			f.addNote(`%s was open to anybody, and now unknown senders need pairing: allow_from: ["*"] opens it again`, s.name)
		case !known:
			appendUnique(&s.rules.AllowFrom, text)
		case err != nil:
			f.addNote("%s: %.80q is not admitted: %v", s.name, text, strings.ReplaceAll(err.Error(), value, text))
		case !slices.Contains(s.people, id):
			s.people = append(s.people, id)
			if value == text {
				text = id
			}
			appendUnique(&s.rules.AllowFrom, text)
		}
	}
}

func (f *Folder) pairedSenders(s *service) (ids []string) {
	names := []string{string(s.name) + "-" + s.sourceAccount}
	if s.sourceAccount == defaultAccount || f.product != "openclaw" {
		names = append(names, string(s.name))
	}
	for _, name := range names {
		for _, id := range f.readOptional(f.path("credentials", name+"-allowFrom.json")).at("allowFrom").texts() {
			appendUnique(&ids, escapeVariables(id))
		}
	}
	const query = `SELECT entry FROM channel_pairing_allow_entries WHERE channel_key = ? AND account_id = ? ORDER BY sort_order`
	for _, row := range f.queryRows(stateDatabase, "channel_pairing_allow_entries", query, string(s.name), s.sourceAccount) {
		appendUnique(&ids, escapeVariables(row[0]))
	}
	return ids
}

// findOwner picks a channel's owners from the admitted people. It prefers those in
// commands.ownerAllowFrom, and then the holder of a personal account. If the source names no owner,
// a sole admitted person becomes the owner, unless that would show them a main session that they
// could not see before.
func (f *Folder) findOwner(s *service) {
	named := f.config.at("commands.ownerAllowFrom").list()
	for _, n := range named {
		text := f.expandNode(n)
		prefix, _, _ := strings.Cut(text, ":")
		if other, _ := session.ParseChannel(prefix); other != "" && other != s.name {
			continue
		}
		if id, err := s.parsePerson(text); err == nil && slices.Contains(s.people, id) {
			appendUnique(&s.owners, id)
		}
	}
	admitted := 0
	for _, other := range f.services {
		admitted += len(other.rules.Owner) + len(other.rules.AllowFrom)
	}
	shared := cmp.Or(f.config.at("session.dmScope").text(), "main") == "main"
	switch {
	case len(s.owners) > 0:
	case s.traits.Personal && slices.Contains(s.people, s.account):
		s.owners = []string{s.account}
	case named == nil && len(s.people) == 1 && len(s.rules.AllowFrom) == 1 && (shared || admitted == 1):
		s.owners = s.people
		f.addNote("%s: %s is assumed to be the owner, as the only person admitted", s.name, s.rules.AllowFrom[0])
	default:
		f.addStep("put your own id under channels.%s.owner: until then, nobody there has tools or the main session", s.name)
	}
	s.rules.AllowFrom = slices.DeleteFunc(s.rules.AllowFrom, func(text string) bool {
		value, _ := f.expand(text)
		id, _ := s.parsePerson(value)
		if slices.Contains(s.owners, id) {
			s.rules.Owner = append(s.rules.Owner, text)
		}
		return slices.Contains(s.owners, id)
	})
	if guests := s.rules.AllowFrom; len(guests) > 0 && shared {
		f.addNote("%s: guests have no tools, and begin conversations of their own, since the main one held other people's messages: %s",
			s.name, strings.Join(guests, ", "))
	} else if len(guests) > 0 {
		f.addNote("%s: guests have no tools: %s", s.name, strings.Join(guests, ", "))
	}
}

// mapGroups admits a group only if all its members could talk to the agent in the source, because
// Reins cannot admit part of a group.
func (f *Folder) mapGroups(s *service) {
	policy := cmp.Or(s.at("groupPolicy"), f.config.at("channels.defaults.groupPolicy")).text()
	// On Discord and Slack, groupPolicy restricts rooms. On other channels it restricts senders.
	open := policy == "open" || s.name == session.Discord || s.name == session.Slack ||
		slices.Contains(s.at("groupAllowFrom", "allowFrom").texts(), channel.Anyone)
	const anyGroupNote = `%s answered in any group, and now answers only in those under groups: add "*" there to allow all again`
	var restricted []string
	var admit func(groups *node, open bool)
	admit = func(groups *node, open bool) {
		for name, n := range groups.members() {
			if n.at("enabled", "allow").isFalse() || n.isFalse() {
				n.markRead()
				continue
			} else if inner := n.at("channels"); inner != nil && len(inner.keys) > 0 {
				admit(inner, open && !n.restrictsAccess())
				continue
			}
			switch id, err := s.parseGroup(name); {
			case name == channel.Anyone:
				f.addNote(anyGroupNote, s.name)
			case err != nil:
				f.addNote("%s: group %.80q is not admitted: %v", s.name, name, err)
			case !open, n.restrictsAccess(), groups.key(channel.Anyone).restrictsAccess(),
				slices.ContainsFunc(n.at("topics").children(), (*node).restrictsAccess):
				restricted = append(restricted, id)
			default:
				appendUnique(&s.groups, id)
			}
			if n.at("requireMention").peek() == "true" {
				n.at("requireMention").markRead()
			}
		}
	}
	groups := s.at("groups", "guilds", "teams", "channels")
	if policy == "disabled" {
		groups.markRead()
	} else {
		admit(groups, open)
	}
	if groups == nil && policy == "open" {
		f.addNote(anyGroupNote, s.name)
	}
	s.rules.Groups = s.groups
	if len(restricted) > 0 {
		f.addStep("add these to channels.%s.groups if all their members may talk, since Reins cannot admit only some: %s",
			s.name, strings.Join(restricted, ", "))
	}
}

// restrictsAccess reports whether the settings of a group or a topic disable it, or exclude some of
// its members.
func (n *node) restrictsAccess() bool {
	for _, key := range []string{"allowFrom", "users", "roles"} {
		if ids := n.at(key).texts(); len(ids) > 0 && !slices.Contains(ids, channel.Anyone) {
			return true
		}
	}
	return n.at("enabled", "allow").isFalse() || cmp.Or(n.at("groupPolicy").text(), "open") != "open"
}
