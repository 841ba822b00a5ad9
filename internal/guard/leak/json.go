package leak

import (
	"bytes"
	"cmp"
	"encoding/json"
	"slices"
	"strconv"
	"strings"
	"unicode/utf16"
	"unicode/utf8"
)

// maxEscapeDepth is how many layers of escapes a scan sees through. A tool
// call's arguments that hold a JSON file have three.
const maxEscapeDepth = 4

// RedactJSON redacts every string of a JSON text, keys too, seeing through
// escapes and through JSON nested in a string, four layers in all. Every other
// byte stays as it is, so the result is valid JSON; a clean doc is returned
// itself. A doc that is not valid JSON is redacted as text.
func (s *Scanner) RedactJSON(doc []byte) ([]byte, []Kind) {
	if !json.Valid(doc) {
		return redactBytes(doc, s.findEscaped(doc, maxEscapeDepth))
	}
	var found []span
	for i := 0; i < len(doc); i++ {
		if doc[i] != '"' {
			continue
		}
		start := i + 1
		for i = start; doc[i] != '"'; i++ {
			if doc[i] == '\\' {
				i++
			}
		}
		raw := doc[start:i]
		for _, f := range locate(raw, s.findEscaped(unescape(raw), maxEscapeDepth-1)) {
			found = append(found, span{start + f.start, start + f.end, f.kind})
		}
	}
	return redactBytes(doc, found)
}

// findEscaped scans text as it stands and under each of depth layers of escapes.
func (s *Scanner) findEscaped(text []byte, depth int) []span {
	found := find(s, text)
	if depth == 0 {
		return found
	}
	plain := unescape(text)
	if len(plain) == len(text) {
		return found
	}
	found = append(found, locate(text, s.findEscaped(plain, depth-1))...)
	slices.SortStableFunc(found, func(a, b span) int { return cmp.Compare(a.start, b.start) })
	var merged []span
	for _, f := range found {
		merged = merge(merged, f)
	}
	return merged
}

// unescape undoes one layer of JSON's escapes, and leaves any other backslash.
func unescape(raw []byte) []byte {
	if bytes.IndexByte(raw, '\\') < 0 {
		return raw
	}
	plain := make([]byte, 0, len(raw))
	for i := 0; i < len(raw); i++ {
		if raw[i] == '\\' {
			if r, width := escapeAt(raw[i:]); width > 0 {
				plain = utf8.AppendRune(plain, r)
				i += width - 1
				continue
			}
		}
		plain = append(plain, raw[i])
	}
	return plain
}

// locate turns findings in unescape(raw) into findings in raw that never split
// an escape.
func locate(raw []byte, found []span) (located []span) {
	at, plainAt := 0, 0
	// seek moves to the edge of an escape that is nearest to target, on one side.
	seek := func(target int, past bool) int {
		for plainAt < target {
			width, size := 1, 1
			if r, n := escapeAt(raw[at:]); n > 0 {
				width, size = n, utf8.RuneLen(r)
			}
			if plainAt+size > target && !past {
				break
			}
			at, plainAt = at+width, plainAt+size
		}
		return at
	}
	for _, f := range found {
		located = append(located, span{seek(f.start, false), seek(f.end, true), f.kind})
	}
	return located
}

// escapeAt reads the escape that raw begins with; width is 0 if there is none.
func escapeAt(raw []byte) (r rune, width int) {
	if len(raw) < 2 || raw[0] != '\\' {
		return 0, 0
	}
	if i := strings.IndexByte(`"\/bfnrt`, raw[1]); i >= 0 {
		return rune("\"\\/\b\f\n\r\t"[i]), 2
	}
	const unitWidth = len(`\u0000`)
	r, ok := codeUnit(raw)
	switch {
	case !ok:
		return 0, 0
	case !utf16.IsSurrogate(r):
		return r, unitWidth
	}
	low, _ := codeUnit(raw[unitWidth:])
	if r = utf16.DecodeRune(r, low); r == utf8.RuneError {
		return r, unitWidth
	}
	return r, 2 * unitWidth
}

func codeUnit(raw []byte) (rune, bool) {
	if len(raw) < 6 || raw[0] != '\\' || raw[1] != 'u' {
		return 0, false
	}
	n, err := strconv.ParseUint(string(raw[2:6]), 16, 16)
	return rune(n), err == nil
}
