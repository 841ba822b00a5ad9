package telegram

import (
	"regexp"
	"slices"
	"strings"
	"unicode/utf16"

	"github.com/go-telegram/bot/models"

	"reins/internal/ingress/channel/markup"
)

// maxEntities is how many formatting entities a message may have. Telegram silently drops the rest.
const maxEntities = 100

const (
	codeStyles     = markup.Code | markup.CodeBlock
	emphasisStyles = markup.Bold | markup.Italic | markup.Strike
)

// layer maps a style to its entity type.
type layer struct {
	style  markup.Style
	entity models.MessageEntityType
}

// layers go from the outermost to the innermost.
var layers = []layer{
	{markup.Quote, models.MessageEntityTypeBlockquote},
	{markup.CodeBlock, models.MessageEntityTypePre},
	{markup.Code, models.MessageEntityTypeCode},
	{markup.Bold, models.MessageEntityTypeBold},
	{markup.Italic, models.MessageEntityTypeItalic},
	{markup.Strike, models.MessageEntityTypeStrikethrough},
	{markup.Link, models.MessageEntityTypeTextLink},
}

// buildEntities converts a piece's styles to entities, dropping emphasis if there are too many. In
// a group, it formats each @name as code, so that nobody is notified.
func buildEntities(p markup.Piece, inGroup bool) []models.MessageEntity {
	ranges := slices.Clone(p.Ranges)
	if inGroup {
		for _, mention := range findMentions(p.Text) {
			disables := func(r markup.Range) bool {
				overlaps := r.Offset < mention.Offset+mention.Length && mention.Offset < r.Offset+r.Length
				return overlaps && r.Style&(codeStyles|markup.Link) != 0
			}
			if !slices.ContainsFunc(p.Ranges, disables) {
				ranges = append(ranges, mention)
			}
		}
		slices.SortStableFunc(ranges, func(a, b markup.Range) int { return a.Offset - b.Offset })
	}
	if all := appendNested(nil, ranges, layers, 0, markup.UTF16Length(p.Text)); len(all) <= maxEntities {
		return all
	}
	ranges = slices.DeleteFunc(ranges, func(r markup.Range) bool { return r.Style&emphasisStyles != 0 })
	return appendNested(nil, ranges, layers, 0, markup.UTF16Length(p.Text))
}

// appendNested appends the entities between two offsets, split to obey Telegram's rules: if two
// entities overlap, one must contain the other, and code can neither contain emphasis nor be inside
// it.
func appendNested(out []models.MessageEntity, ranges []markup.Range, layers []layer, from, to int) []models.MessageEntity {
	if len(layers) == 0 || from == to {
		return out
	}
	for _, r := range ranges {
		start, end := max(from, r.Offset), min(to, r.Offset+r.Length)
		if r.Style != layers[0].style || start >= end {
			continue
		}
		e := models.MessageEntity{Type: layers[0].entity, Offset: start, Length: end - start}
		if r.Style == markup.Link {
			e.URL = r.Arg
		} else {
			e.Language = r.Arg
		}
		out = append(appendNested(out, ranges, layers[1:], from, start), e)
		if r.Style&codeStyles == 0 {
			out = appendNested(out, ranges, layers[1:], start, end)
		}
		from = end
	}
	return appendNested(out, ranges, layers[1:], from, to)
}

// mentionOrURL also matches URLs in order to skip them: Telegram sees no mention inside a URL.
var mentionOrURL = regexp.MustCompile(`\B@\w{4,}\b|https?://[^\s)]+`)

// isMention reports whether a match of mentionOrURL is an @ and a username of a valid length.
func isMention(match string) bool { return match[0] == '@' && len(match[1:]) <= 32 }

// findMentions returns a code range for each mention in text.
func findMentions(text string) (found []markup.Range) {
	for _, at := range mentionOrURL.FindAllStringIndex(text, -1) {
		if isMention(text[at[0]:at[1]]) {
			found = append(found, markup.Range{Style: markup.Code, Offset: markup.UTF16Length(text[:at[0]]), Length: at[1] - at[0]})
		}
	}
	return found
}

// plainText renders a piece without entities. Links are written out, and in a group an invisible
// character breaks each @name.
func plainText(p markup.Piece, inGroup bool) string {
	units := utf16.Encode([]rune(p.Text))
	at := 0
	var out strings.Builder
	for _, r := range p.Ranges {
		if r.Style == markup.Link {
			end := r.Offset + r.Length
			out.WriteString(string(utf16.Decode(units[at:end])) + " (" + r.Arg + ")")
			at = end
		}
	}
	out.WriteString(string(utf16.Decode(units[at:])))
	return mentionOrURL.ReplaceAllStringFunc(out.String(), func(match string) string {
		if inGroup && isMention(match) {
			return "@\u2060" + match[1:]
		}
		return match
	})
}
