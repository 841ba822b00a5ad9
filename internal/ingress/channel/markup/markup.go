// Package markup turns Markdown into messages that a chat service will take.
//
// It goes in three steps. Parsing flattens the document into spans of styled
// text. Splitting cuts the spans, not the markup. Each piece is then rendered by
// itself, so every fence and marker that it opens, it closes.
package markup

import (
	"strings"
	"unicode/utf16"
)

// Style is a set of ways in which text is shown.
type Style uint8

// The styles.
const (
	Bold Style = 1 << iota
	Italic
	Strike
	Code
	Block // of code
	Quote
	Link
)

// span is a stretch of text in one style.
type span struct {
	text  string
	style Style
	// arg is a Link's address, or a Block's language.
	arg string
}

// Format is how a service wants its messages.
type Format struct {
	Syntax *Syntax
	// Limit is the most that a piece's Text may have, in UTF-16 units. No service
	// counts a character as more than that.
	Limit int
}

// Piece is one message.
type Piece struct {
	Text string
	// Ranges are the styles, for a Syntax that writes no markers. They are in
	// order, and may nest and overlap.
	Ranges []Range
}

// Range is one style over part of a piece, counted in UTF-16 units.
type Range struct {
	Style          Style
	Offset, Length int
	// Arg is a Link's address, or a Block's language.
	Arg string
}

// Pieces renders Markdown as messages. It gives none if there is nothing to see.
func (f Format) Pieces(markdown string) []Piece {
	return f.split(parse(markdown, f.Limit/8))
}

// Length counts text in UTF-16 units.
func Length(text string) (n int) {
	for _, r := range text {
		n += utf16.RuneLen(r)
	}
	return n
}

// Literal returns Markdown that shows one line of text as it is.
func Literal(text string) string {
	var b strings.Builder
	for _, r := range strings.Join(strings.Fields(text), " ") {
		if strings.ContainsRune("\\`*_~[]()<>&#|!+-=.", r) {
			b.WriteByte('\\')
		}
		b.WriteRune(r)
	}
	return b.String()
}

// Fenced returns Markdown that shows text as it is, in a block of code.
func Fenced(text string) string {
	longest, streak := 2, 0
	for _, r := range text {
		streak++
		if r != '`' {
			streak = 0
		}
		longest = max(longest, streak)
	}
	fence := strings.Repeat("`", longest+1)
	return fence + "\n" + text + "\n" + fence
}
