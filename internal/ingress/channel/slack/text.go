package slack

import (
	"cmp"
	"regexp"
	"strings"
)

var (
	// bracketed is a mention or a link, with its label and a space after it.
	bracketed = regexp.MustCompile(`<([^<>|]+)(?:\|([^<>]*))?>( ?)`)
	unescape  = strings.NewReplacer("&lt;", "<", "&gt;", ">", "&amp;", "&")
)

// mentions reports whether a message's text mentions somebody.
func mentions(text, id string) bool {
	return strings.Contains(text, "<@"+id+">") || strings.Contains(text, "<@"+id+"|")
}

// plain turns a message's text back into what was typed, less the mentions of
// self. nameOf gives a person's name, or "".
func plain(text, self string, nameOf func(id string) string) string {
	text = bracketed.ReplaceAllStringFunc(text, func(whole string) string {
		parts := bracketed.FindStringSubmatch(whole)
		link, label, space := parts[1], parts[2], parts[3]
		switch kind, id := link[0], link[1:]; {
		case kind == '@' && id == self:
			return ""
		case kind == '@':
			return "@" + cmp.Or(nameOf(id), label, id) + space
		case kind == '#':
			return "#" + cmp.Or(label, id) + space
		case kind == '!' && strings.Contains(id, "^"): // a user group, or a date
			return cmp.Or(label, "@"+id) + space
		case kind == '!':
			return "@" + id + space
		}
		return spelled(link, label) + space
	})
	return strings.TrimSpace(unescape.Replace(text))
}

// spelled writes a link. One that Slack made of a bare address goes back to that.
func spelled(link, label string) string {
	_, rest, _ := strings.Cut(link, ":")
	switch label {
	case "", link:
		return link
	case strings.TrimPrefix(rest, "//"):
		return label
	}
	return label + " (" + link + ")"
}
