package markup

import (
	"regexp"
	"strings"
)

// Syntax is how a service shows styles.
type Syntax struct {
	// markers go around styled words. Without them, a piece has Ranges.
	markers map[Style]string
	// escape keeps text from being read as markup, as far as the service allows,
	// and verbatim does so inside code.
	escape     func(text string, startsLine bool) string
	escapeCode func(string) string
	// link writes a link. Where it is nil, links and quotations are left to Ranges.
	link          func(label, address string) string
	lineEnd       string
	fenceLanguage bool // a fence may name one
}

var (
	// Entities is text with Ranges that carry everything, as Telegram takes it.
	Entities = &Syntax{}

	// Plain is text that reads well by itself, with Ranges for a service that can use some.
	Plain = &Syntax{link: plainLink}

	// Discord is its Markdown. The adapter must also switch mentions off.
	Discord = &Syntax{
		markers: map[Style]string{Bold: "**", Italic: "*", Strike: "~~"}, fenceLanguage: true,
		escape: backslashEscaper("\\*_~`|[<@"), escapeCode: identity, link: markdownLink,
	}

	// Teams is its Markdown, in which a lone line break needs two spaces.
	Teams = &Syntax{
		markers: map[Style]string{Bold: "**", Italic: "*", Strike: "~~"}, lineEnd: "  ",
		escape: func(text string, startsLine bool) string {
			return htmlEscaper.Replace(teamsEscaper(text, startsLine))
		},
		escapeCode: identity, link: markdownLink,
	}

	// Slack is mrkdwn, in which mentions and links need the brackets that are escaped.
	Slack = &Syntax{
		markers: map[Style]string{Bold: "*", Italic: "_", Strike: "~"},
		escape:  func(text string, _ bool) string { return htmlEscaper.Replace(breakFences(text)) }, escapeCode: htmlEscaper.Replace,
		link: func(label, address string) string {
			return "<" + htmlEscaper.Replace(urlEscaper.Replace(address)) + "|" + label + ">"
		},
	}

	// WhatsApp has markers and no escapes. Text alone mentions nobody there.
	WhatsApp = &Syntax{
		markers: map[Style]string{Bold: "*", Italic: "_", Strike: "~"},
		escape:  func(text string, _ bool) string { return breakFences(text) }, escapeCode: identity, link: plainLink,
	}
)

var (
	htmlEscaper  = strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;")
	urlEscaper   = strings.NewReplacer("(", "%28", ")", "%29", "<", "%3C", ">", "%3E", "|", "%7C", " ", "%20", "`", "%60", `\`, "%5C")
	teamsEscaper = backslashEscaper("\\*_~`[")
	// bareURL is an address that services link by themselves, backslashes and all.
	bareURL = regexp.MustCompile(`https?://[\w./?=&%#:+~-]*[A-Za-z0-9/]`)
)

func identity(text string) string { return text }

func plainLink(label, address string) string { return label + " (" + address + ")" }

func markdownLink(label, address string) string {
	return "[" + strings.ReplaceAll(label, "]", `\]`) + "](" + urlEscaper.Replace(address) + ")"
}

// backslashEscaper makes an escape for the special characters of a Markdown.
func backslashEscaper(special string) func(string, bool) string {
	return func(text string, startsLine bool) string {
		var b strings.Builder
		if startsLine && strings.ContainsAny(text[:1], "#-") || startsLine && text[0] == '>' && strings.Contains(special, "<") {
			b.WriteByte('\\')
		}
		addresses := bareURL.FindAllStringIndex(text, -1)
		for i := range len(text) {
			if len(addresses) > 0 && i >= addresses[0][1] {
				addresses = addresses[1:]
			}
			if (len(addresses) == 0 || i < addresses[0][0]) && strings.IndexByte(special, text[i]) >= 0 {
				b.WriteByte('\\')
			}
			b.WriteByte(text[i])
		}
		return b.String()
	}
}
