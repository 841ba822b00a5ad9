package telegram

import (
	"regexp"
	"slices"
	"strings"
	"unicode/utf16"

	"github.com/go-telegram/bot/models"

	"reins/internal/ingress/channel/markup"
)

// maxEntities is how many a message may have. Telegram drops the rest in silence.
const maxEntities = 100

const (
	codeStyles     = markup.Code | markup.Block
	emphasisStyles = markup.Bold | markup.Italic | markup.Strike
)

// layer is a style and its entity.
type layer struct {
	style  markup.Style
	entity models.MessageEntityType
}

// layers go from the outermost to the innermost.
var layers = []layer{
	{markup.Quote, models.MessageEntityTypeBlockquote},
	{markup.Block, models.MessageEntityTypePre},
	{markup.Code, models.MessageEntityTypeCode},
	{markup.Bold, models.MessageEntityTypeBold},
	{markup.Italic, models.MessageEntityTypeItalic},
	{markup.Strike, models.MessageEntityTypeStrikethrough},
	{markup.Link, models.MessageEntityTypeTextLink},
}

// buildEntities returns a piece's styles, less its emphasis if they are too many. In
// a shared chat a @name is set as code, so that it notifies nobody.
func buildEntities(p markup.Piece, inGroup bool) []models.MessageEntity {
	ranges := slices.Clone(p.Ranges)
	if inGroup {
		for _, name := range findMentions(p.Text) {
			if !slices.ContainsFunc(p.Ranges, func(r markup.Range) bool {
				return r.Style&(codeStyles|markup.Link) != 0 && r.Offset < name.Offset+name.Length && name.Offset < r.Offset+r.Length
			}) {
				ranges = append(ranges, name)
			}
		}
		slices.SortStableFunc(ranges, func(a, b markup.Range) int { return a.Offset - b.Offset })
	}
	if all := appendNested(nil, ranges, layers, 0, markup.Length(p.Text)); len(all) <= maxEntities {
		return all
	}
	ranges = slices.DeleteFunc(ranges, func(r markup.Range) bool { return r.Style&emphasisStyles != 0 })
	return appendNested(nil, ranges, layers, 0, markup.Length(p.Text))
}

// appendNested appends the entities between two offsets as Telegram wants them: of two
// that meet, one lies within the other, and code is in no emphasis and holds none.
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

// mentionOrURL matches what Telegram takes for a mention, and an address, within which it takes nothing for one.
var mentionOrURL = regexp.MustCompile(`\B@\w{4,32}\b|https?://[^\s)]+`)

// findMentions finds the mentions in a text.
func findMentions(text string) (found []markup.Range) {
	for _, at := range mentionOrURL.FindAllStringIndex(text, -1) {
		if text[at[0]] == '@' {
			found = append(found, markup.Range{Style: markup.Code, Offset: markup.Length(text[:at[0]]), Length: at[1] - at[0]})
		}
	}
	return found
}

// plainText returns a piece as text that needs no entities: links are written out,
// and in a shared chat an unseen character breaks each @name.
func plainText(p markup.Piece, inGroup bool) string {
	units, at := utf16.Encode([]rune(p.Text)), 0
	var out strings.Builder
	for _, r := range p.Ranges {
		if end := r.Offset + r.Length; r.Style == markup.Link {
			out.WriteString(string(utf16.Decode(units[at:end])) + " (" + r.Arg + ")")
			at = end
		}
	}
	out.WriteString(string(utf16.Decode(units[at:])))
	return mentionOrURL.ReplaceAllStringFunc(out.String(), func(match string) string {
		if name, is := strings.CutPrefix(match, "@"); is && inGroup {
			return "@\u2060" + name
		}
		return match
	})
}
