package importer

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"reins/internal/core/session"
)

// These match the source's session keys for chats, after the agent:<agent>: prefix and any thread
// are removed.
var (
	groupKey  = regexp.MustCompile(`^(\w+):(?:group|channel):(.+)$`)
	directKey = regexp.MustCompile(`^(?:(\w+):(?:([^:]+):)?)?(?:dm|direct):(.+)$`)
)

// mapSessionKey returns the key that a Reins channel will use for a session's chat. A session keeps
// its old key if it belongs to no chat, or if the chat's new key cannot be determined.
func (f *Folder) mapSessionKey(s *indexedSession) session.Key {
	key, _ := session.Parse(s.Key, "")
	rest := strings.TrimPrefix(s.Key, "agent:"+key.Agent+":")
	mainKey := strings.ToLower(cmp.Or(f.config.at("session.mainKey").peek(), session.MainKey))
	if rest == mainKey {
		return session.Main(key.Agent)
	}
	rest, thread, _ := strings.Cut(strings.Replace(rest, ":topic:", ":thread:", 1), ":thread:")
	keepOldKey := func(why string) session.Key {
		f.addNote("%.100q is stored, but its chat starts a new session: %s", s.Key, why)
		return key
	}
	name, peer := s.Last.Channel, s.Last.To
	var account string
	group, direct := groupKey.FindStringSubmatch(rest), directKey.FindStringSubmatch(rest)
	switch {
	case group != nil:
		name, peer = session.Channel(group[1]), group[2]
	case direct != nil:
		name = cmp.Or(session.Channel(direct[1]), name)
		account, peer = direct[2], direct[3]
	case rest != mainKey:
		return key
	}
	svc := f.services[name]
	if svc == nil || cmp.Or(account, s.Last.Account, svc.sourceAccount) != svc.sourceAccount {
		return keepOldKey("its channel or account is not imported")
	}
	if name == session.Telegram {
		// A topic id may be prefixed with its chat's id. Topic 1 of a forum is the group itself.
		thread = thread[strings.LastIndexByte(thread, ':')+1:]
		if thread == "1" {
			thread = ""
		}
	}
	peer = restoreCase(peer, s.entry, svc.groups)
	if group != nil {
		return f.mapGroupKey(svc, key, s.entry, peer, thread, keepOldKey)
	}
	person, err := svc.parsePerson(peer)
	if err != nil && f.config.at("session.identityLinks") != nil && direct != nil {
		person, err = svc.parsePerson(s.Last.To) // the key holds a linked identity's name instead of an id
	}
	switch {
	case err != nil:
		return keepOldKey("its key has no id that " + string(name) + " knows")
	case thread == "" && slices.Contains(svc.owners, person):
		return session.Main(key.Agent)
	case direct == nil && !slices.Contains(svc.owners, person):
		return keepOldKey("it is a thread of the main session, which is the owner's")
	case svc.account == "":
		return keepOldKey("Reins learns the account's id only when it connects")
	}
	return session.Chat(key.Agent, name, svc.account, person, "", thread)
}

func (f *Folder) mapGroupKey(svc *service, key session.Key, entry gjson.Result, peer, thread string, keepOldKey func(string) session.Key) session.Key {
	if svc.name == session.Discord && thread == "" {
		// A Discord thread's key looks like a channel's. Only parentSessionKey reveals the channel
		// that it belongs to.
		if _, parent, ok := strings.Cut(entry.Get("parentSessionKey").Str, ":discord:channel:"); ok {
			peer, thread = parent, peer
		}
	}
	id, err := svc.parseGroup(peer)
	switch {
	case err != nil:
		return keepOldKey("its key has no id that " + string(svc.name) + " knows")
	case svc.name == session.Slack && thread == "":
		return keepOldKey("in a Slack channel, each thread is a conversation")
	case svc.name == session.IMessage && !strings.HasPrefix(id, "chat_guid:"):
		return keepOldKey("Reins knows an iMessage group by its GUID")
	// Discord and Teams can list a whole server or team instead.
	case svc.name != session.Discord && svc.name != session.Teams && !slices.Contains(svc.groups, id):
		f.addNote("%s: group %s continues only after you list it under groups", svc.name, id)
	}
	return session.Chat(key.Agent, svc.name, "", "", id, thread)
}

// restoreCase undoes the source's lowercasing of an id in a session key, using the listed groups
// and the session's own fields.
func restoreCase(id string, entry gjson.Result, listed []string) string {
	texts := slices.Clone(listed)
	for _, path := range []string{
		"lastTo", "deliveryContext.to", "delivery.context.to", "origin.to", "origin.from", "delivery.origin.to", "delivery.origin.from", "groupId",
	} {
		texts = append(texts, entry.Get(path).Str)
	}
	for _, text := range texts {
		if tail := text[max(0, len(text)-len(id)):]; tail != id && strings.EqualFold(tail, id) && id == strings.ToLower(id) {
			return tail
		}
	}
	return id
}

// mapSessionKeys gives each session its key in Reins. If two sessions map to the same key, the more
// recently used one gets it.
func (f *Folder) mapSessionKeys(sessions []*indexedSession) {
	slices.SortStableFunc(sessions, func(a, b *indexedSession) int { return b.UpdatedAt.Compare(a.UpdatedAt) })
	taken := map[string]bool{}
	for _, s := range sessions {
		key := f.mapSessionKey(s)
		to := key.String()
		if taken[to] {
			to = s.Key
			if taken[to] {
				to += ":earlier"
			}
			f.addNote("%.100q is stored as %.100q, since a later conversation continues as %s", s.Key, to, key)
		}
		// Messages for the owner go to the main session's last route, so drop a route that may lead
		// to someone else.
		if svc := f.services[s.Last.Channel]; key.IsMain() && s.Last.To != "" && (svc == nil || !svc.isOwner(s.Last.To)) {
			f.addNote("%.100q: its last route is left out, since it is not known to lead to the owner", s.Key)
			s.Last = session.LastRoute{}
		}
		taken[to] = true
		f.newKeys[s.Key] = to
		s.Last.Account = ""
		s.Key = to
	}
}

func (s *service) isOwner(target string) bool {
	id, err := s.parsePerson(target)
	return err == nil && slices.Contains(s.owners, id)
}
