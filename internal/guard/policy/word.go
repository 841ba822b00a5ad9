package policy

import (
	"path"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

// word is a shell word with its quoting removed.
type word struct {
	text   string // if the word is not known, only its literal parts
	folded string
	// known is false if the word's value is determined only when the line runs. Such a word may
	// expand to any number of words.
	known   bool
	assigns bool // the word is a variable assignment, so it is never split and never names a program
}

func newWord(text string, known bool) word {
	return word{text: text, folded: fold(text), known: known}
}

func (w word) isOption() bool { return strings.HasPrefix(w.text, "-") }

// program returns the name of the program that w would start.
func (w word) program() string {
	if !w.known {
		return ""
	}
	return path.Base(w.folded)
}

func parseWord(w *syntax.Word) word {
	var text, bare strings.Builder // bare is the part that no quoting protects
	known := true
	for _, part := range w.Parts {
		switch part := part.(type) {
		case *syntax.Lit:
			unescape(&text, &bare, part.Value, false)
		case *syntax.SglQuoted:
			text.WriteString(part.Value)
			known = known && !part.Dollar
		case *syntax.DblQuoted:
			known = known && !part.Dollar
			for _, inner := range part.Parts {
				lit, ok := inner.(*syntax.Lit)
				known = known && ok
				if ok {
					unescape(&text, new(strings.Builder), lit.Value, true)
				}
			}
		default:
			known = false
		}
	}
	return newWord(text.String(), known && !expands(bare.String()))
}

// unescape writes s to text without its escaping backslashes, and writes the unescaped characters
// to bare as well. Inside double quotes, a backslash escapes only a few characters.
func unescape(text, bare *strings.Builder, s string, quoted bool) {
	for i := 0; i < len(s); i++ {
		if s[i] == '\\' && i+1 < len(s) && (!quoted || strings.IndexByte("$`\"\\", s[i+1]) >= 0) {
			i++
		} else {
			bare.WriteByte(s[i])
		}
		text.WriteByte(s[i])
	}
}

// expands reports whether unquoted text is subject to glob, brace or tilde expansion.
func expands(bare string) bool {
	_, afterBracket, _ := strings.Cut(bare, "[")
	_, afterBrace, _ := strings.Cut(bare, "{")
	return strings.ContainsAny(bare, "*?") || strings.Contains(afterBracket, "]") ||
		strings.Contains(afterBrace, ",") || strings.Contains(afterBrace, "..") ||
		strings.HasPrefix(bare, "~") || strings.Contains(bare, "=~") || strings.Contains(bare, ":~")
}
