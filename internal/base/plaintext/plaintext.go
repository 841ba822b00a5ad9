// Package plaintext reads the files that people write, as their editors save them.
package plaintext

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// IsText reports whether data is valid UTF-8 with no NUL byte.
func IsText(data []byte) bool { return utf8.Valid(data) && bytes.IndexByte(data, 0) < 0 }

// ReadFile reads a text file of at most maxBytes, and returns it as Decode does.
func ReadFile(path string, maxBytes int64) (string, error) {
	data, err := ReadBytes(path, maxBytes)
	if err != nil {
		return "", err
	}
	return Decode(path, data)
}

// ReadBytes reads a file of at most maxBytes, without decoding it.
func ReadBytes(path string, maxBytes int64) ([]byte, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = f.Close() }()
	data, err := io.ReadAll(io.LimitReader(f, maxBytes+1))
	if int64(len(data)) > maxBytes {
		return nil, fmt.Errorf("%s is over the limit of %d MiB", path, maxBytes>>20)
	}
	return data, err
}

// Decode returns the text of a file in UTF-8, or in UTF-16 with a byte order mark,
// with every line ending as \n. Its error begins with the file's name and the line.
func Decode(name string, data []byte) (string, error) {
	data, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	if err != nil {
		return "", fmt.Errorf("%s: %w", name, err)
	}
	text := toLF(string(data))
	n := 0
	for line := range strings.Lines(text) {
		n++
		if !IsText([]byte(line)) {
			return "", fmt.Errorf("%s:%d: not UTF-8 text: save the file as UTF-8", name, n)
		}
	}
	return text, nil
}

// PartialRuneLen returns the length of the incomplete UTF-8 character at the end of s, or 0.
func PartialRuneLen(s string) int {
	for n := 1; n < utf8.UTFMax && n <= len(s); n++ {
		if tail := s[len(s)-n:]; utf8.RuneStart(tail[0]) && !utf8.FullRuneInString(tail) {
			return n
		}
	}
	return 0
}
