// Package mediatype tells what kind of file some bytes are.
package mediatype

import (
	"bytes"
	"net/http"
	"strings"
	"unicode/utf8"
)

// PDF is the one type whose files can be valid text and still need a parser.
const PDF = "application/pdf"

// Detect returns the media type of a file, without parameters. Text wins over a signature that is
// made of letters, so a list that begins with "BMW" is not a bitmap.
func Detect(data []byte) string {
	kind, _, _ := strings.Cut(http.DetectContentType(data), ";")
	if kind == PDF || strings.HasPrefix(kind, "text/") {
		return kind
	}
	validText := utf8.Valid(data) && bytes.IndexByte(data, 0) < 0
	// The leading space hides any signature, which leaves the test for control characters.
	unsigned := http.DetectContentType(append([]byte{' '}, data[:min(len(data), 511)]...))
	if validText || data[0] < utf8.RuneSelf && strings.HasPrefix(unsigned, "text/") {
		return "text/plain"
	}
	return kind
}
