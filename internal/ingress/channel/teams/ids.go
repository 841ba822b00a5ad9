package teams

import (
	"errors"
	"net/url"
	"regexp"
	"strings"
)

const (
	toConversation = "conversation:"
	toUser         = "user:"

	// What the service's own ids begin with.
	botPrefix      = "28:"
	personPrefix   = "29:"
	groupPrefix    = "19:"
	personalPrefix = "a:"

	// threadMark stands between the id of a channel and that of a thread's first post.
	threadMark = ";messageid="
)

var (
	guid = regexp.MustCompile(`^(?i)[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$`)
	// opaque is any other id. Its case matters.
	opaque = regexp.MustCompile(`^[0-9A-Za-z][!-~]{0,511}$`)
)

func parsePerson(text string) (string, error) {
	switch id := strings.TrimPrefix(text, toUser); {
	case guid.MatchString(id):
		return strings.ToLower(id), nil
	case strings.HasPrefix(id, personPrefix) && opaque.MatchString(id):
		return id, nil
	}
	return "", errors.New("a person in Teams is an Entra object id (a GUID) or an id that begins with 29:, not a name or an email address")
}

func parseGroup(text string) (string, error) {
	id := unescaped(strings.TrimPrefix(text, toConversation))
	if !strings.HasPrefix(id, groupPrefix) || !opaque.MatchString(id) || strings.Contains(id, threadMark) {
		return "", errors.New("a team, channel or group chat has an id like 19:…@thread.tacv2, which is in the link to it")
	}
	return id, nil
}

func parseTarget(text string) (string, error) {
	id, named := strings.CutPrefix(strings.TrimSpace(text), toConversation)
	if person, err := parsePerson(id); err == nil && !named {
		return toUser + person, nil
	}
	id = unescaped(id)
	if opaque.MatchString(id) && (named || strings.HasPrefix(id, groupPrefix) || strings.HasPrefix(id, personalPrefix)) {
		return toConversation + id, nil
	}
	return "", errors.New("a target in Teams is conversation:ID, or user:ID with an Entra object id (a GUID)")
}

// unescaped reads an id that was copied from a link.
func unescaped(id string) string {
	if plain, err := url.PathUnescape(id); err == nil && strings.HasPrefix(strings.ToLower(id), "19%3a") {
		return plain
	}
	return id
}
