package markup

import (
	"slices"
	"strings"
	"unicode"
)

// render makes a piece of spans.
func (x *Syntax) render(spans []span) Piece {
	if x.markers == nil {
		return x.ranged(spans)
	}
	w := writer{Syntax: x, fresh: true}
	for _, s := range spans {
		if s.style&Block != 0 {
			w.block(s)
			continue
		}
		for line := range strings.Lines(s.text) {
			text, ends := strings.CutSuffix(line, "\n")
			w.words(s, text)
			if ends {
				w.newline()
			}
		}
	}
	w.keepOpen(0)
	return Piece{Text: w.out.String()}
}

// writer writes spans with markers, which services want hard against a word and
// within one line.
type writer struct {
	*Syntax
	out    strings.Builder
	open   []Style
	space  string // held back until it is known which markers close before it
	fresh  bool   // the line has nothing on it
	fenced bool   // the line ends in a fence
}

// keepOpen closes markers until only wanted ones are open.
func (w *writer) keepOpen(wanted Style) {
	for slices.ContainsFunc(w.open, func(s Style) bool { return s&wanted == 0 }) {
		last := len(w.open) - 1
		w.out.WriteString(w.markers[w.open[last]])
		w.open = w.open[:last]
	}
}

func (w *writer) newline() {
	w.keepOpen(0)
	if !w.fresh && !w.fenced {
		w.out.WriteString(w.lineEnd)
	}
	w.out.WriteByte('\n')
	w.space, w.fresh, w.fenced = "", true, false
}

func (w *writer) words(s span, text string) {
	rest := strings.TrimLeftFunc(text, unicode.IsSpace)
	w.space += text[:len(text)-len(rest)]
	text = strings.TrimRightFunc(rest, unicode.IsSpace)
	if text == "" {
		return
	}
	if w.fenced {
		w.newline()
	}
	w.keepOpen(s.style)
	if w.fresh && s.style&Quote != 0 {
		w.out.WriteString("> ")
	}
	w.out.WriteString(w.space)
	for _, style := range []Style{Bold, Italic, Strike} {
		if s.style&style != 0 && !slices.Contains(w.open, style) {
			w.out.WriteString(w.markers[style])
			w.open = append(w.open, style)
		}
	}
	switch {
	case s.style&Link != 0:
		w.out.WriteString(w.link(w.escape(text, false), s.arg))
	case s.style&Code != 0 && !strings.Contains(text, "`"):
		w.out.WriteString("`" + w.verbatim(text) + "`")
	default:
		w.out.WriteString(w.escape(text, w.fresh))
	}
	w.space, w.fresh = rest[len(text):], false
}

func (w *writer) block(s span) {
	if !w.fresh {
		w.newline()
	}
	if !w.languages {
		s.arg = ""
	}
	w.out.WriteString("```" + s.arg + "\n" + w.verbatim(defuse(s.text)) + "\n```")
	w.fresh, w.fenced = false, true
}

// defuse parts backticks that would be taken for a fence with a space of no
// width. These services have no longer fences, and no escapes inside one.
func defuse(text string) string {
	for strings.Contains(text, "```") {
		text = strings.ReplaceAll(text, "```", "``\u200b`")
	}
	return text
}

// ranged writes plain text, and says beside it where the styles are.
func (x *Syntax) ranged(spans []span) Piece {
	var out strings.Builder
	var ranges []Range
	latest, at := map[Style]int{}, 0
	for _, s := range spans {
		if s.style&Quote != 0 && x.link != nil {
			s.text = strings.ReplaceAll(s.text, "\n", "\n> ")
			if out.Len() == 0 || strings.HasSuffix(out.String(), "\n") {
				s.text = "> " + s.text
			}
		}
		if s.style&Link != 0 && x.link != nil {
			s.text = x.link(s.text, s.arg)
		}
		out.WriteString(s.text)
		length := Length(s.text)
		for _, style := range []Style{Quote, Bold, Italic, Strike, Link, Code, Block} {
			if s.style&style == 0 {
				continue
			}
			r := Range{Style: style, Offset: at, Length: length}
			if style == Link || style == Block {
				r.Arg = s.arg
			}
			if i, ok := latest[style]; ok && ranges[i].Offset+ranges[i].Length == at && ranges[i].Arg == r.Arg {
				ranges[i].Length += length
			} else {
				latest[style], ranges = len(ranges), append(ranges, r)
			}
		}
		at += length
	}
	return Piece{Text: out.String(), Ranges: ranges}
}
