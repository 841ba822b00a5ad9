package model

import (
	"encoding/json"
	"strings"
)

// argumentScanner tells whether a tool call's streamed arguments are complete. It remembers how far
// it has read, so that asking after every fragment takes linear time in all.
type argumentScanner struct {
	read     int // bytes
	depth    int
	inString bool
	escaped  bool
	invalid  bool // nothing that follows can make the text valid
}

// isComplete reports whether text is valid JSON. The caller asks only when a "{" comes next, and
// each text must extend the previous one.
func (s *argumentScanner) isComplete(text string) bool {
	for ; s.read < len(text); s.read++ {
		switch c := text[s.read]; {
		case s.escaped:
			s.escaped = false
		case c == '"':
			s.inString = !s.inString
		case s.inString:
			s.escaped = c == '\\'
		case c == '{', c == '[':
			s.depth++
		case c == '}', c == ']':
			s.depth--
		}
	}
	if s.invalid || s.inString || s.depth > 0 || strings.TrimSpace(text) == "" {
		return false
	}
	s.invalid = !json.Valid([]byte(text))
	return !s.invalid
}
