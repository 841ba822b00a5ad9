package plaintext

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"

	"golang.org/x/net/html/charset"
	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/htmlindex"

	"reins/internal/base/mediatype"
)

// UTF8 is the name of the encoding of text that needs no decoding.
const UTF8 = "utf-8"

const bom = "\uFEFF"

// bytesPerNUL lets text have the stray NUL bytes that exports and crashed programs leave. UTF-16 and
// binary files have far more.
const bytesPerNUL = 50

// ErrNotText is the error for data that is text in no encoding.
var ErrNotText = errors.New("not text")

// Text is the content of a text file in any encoding that browsers know.
type Text struct {
	// Content is UTF-8 with no byte order mark. Its line endings are the file's own.
	Content  string
	Encoding string
	BOM      bool
}

// Parse decodes a file. Valid UTF-8 is read as that whatever any label says, because text in another
// encoding is almost never valid UTF-8. Other data is read in the named encoding. If there is none,
// it is read as a browser would: by its byte order mark, contentType or <meta> tag, or else as
// Windows-1252. U+FFFD replaces the bytes that the encoding does not have.
func Parse(data []byte, encodingName, contentType string) (Text, error) {
	text := Text{Content: string(data), Encoding: UTF8}
	switch kind := mediatype.Detect(data); {
	case kind == mediatype.PDF:
		return Text{}, ErrNotText
	case utf8.Valid(data) && bytes.Count(data, []byte{0})*bytesPerNUL <= len(data):
	case strings.HasPrefix(kind, "image/"), kind == "application/zip", encodingName == "" && !strings.HasPrefix(kind, "text/"):
		return Text{}, ErrNotText
	default:
		if encodingName == "" {
			_, encodingName, _ = charset.DetermineEncoding(data, contentType)
		}
		codec, name, err := lookUp(encodingName)
		if err != nil {
			return Text{}, err
		}
		text.Encoding = name
		text.Content, err = codec.NewDecoder().String(text.Content)
		if err != nil || strings.Contains(text.Content, "\x00") {
			return Text{}, ErrNotText
		}
	}
	text.Content, text.BOM = strings.CutPrefix(text.Content, bom)
	return text, nil
}

// lookUp returns an encoding and its standard name. Unlike those of package charset, its encoder
// fails on a character that it lacks.
func lookUp(label string) (encoding.Encoding, string, error) {
	codec, err := htmlindex.Get(label)
	if err != nil {
		return nil, "", fmt.Errorf("%.40q is not a known encoding: name one like utf-8, utf-16le, windows-1251, shift_jis, gbk, big5 or euc-kr", label)
	}
	name, err := htmlindex.Name(codec)
	return codec, name, err
}

// Bytes encodes the text. Its error names the first character that the encoding lacks.
func (t Text) Bytes() ([]byte, error) {
	codec, name, err := lookUp(t.Encoding)
	if err != nil {
		return nil, err
	}
	content := t.Content
	if t.BOM {
		content = bom + strings.TrimPrefix(content, bom)
	}
	encoder := codec.NewEncoder()
	data, err := encoder.Bytes([]byte(content))
	if err == nil {
		return data, nil
	}
	for i, r := range content {
		if _, err := encoder.String(string(r)); err != nil {
			line := 1 + strings.Count(content[:i], "\n")
			return nil, fmt.Errorf("%s has no %q (line %d): use another character, or write the whole file with the encoding utf-8", name, r, line)
		}
	}
	return nil, err
}

// Matches reports whether the text encodes to exactly data. If not, saving it would damage the file.
func (t Text) Matches(data []byte) bool {
	encoded, err := t.Bytes()
	return err == nil && bytes.Equal(encoded, data)
}

// Format says how to save text. An empty field keeps what the replaced file has.
type Format struct {
	Encoding    string      `json:"encoding,omitempty"`
	LineEndings LineEndings `json:"line_endings,omitempty"`
}

// LineEndings names the line endings to save.
type LineEndings string

// The line endings that can be asked for.
const (
	LF    LineEndings = "lf"
	CRLF  LineEndings = "crlf"
	Exact LineEndings = "exact" // as they are in the content
)

// Replace returns a text with new content, in t's encoding and line endings unless format names
// others. Content that has a carriage return has chosen its own line endings, and keeps them.
func (t Text) Replace(content string, format Format) (Text, error) {
	switch format.LineEndings {
	case LF:
		content = toLF(content)
	case CRLF:
		content = strings.ReplaceAll(toLF(content), "\n", "\r\n")
	case Exact:
	case "":
		if !strings.Contains(content, "\r") {
			content = strings.ReplaceAll(content, "\n", t.LineEnding())
		}
	default:
		return Text{}, fmt.Errorf("line_endings is %.40q: write lf, crlf or exact", format.LineEndings)
	}
	_, name, err := lookUp(cmp.Or(format.Encoding, t.Encoding, UTF8))
	if name != t.Encoding {
		t.BOM = strings.HasPrefix(name, "utf-16") // programs recognise UTF-16 by its mark alone
	}
	return Text{Content: content, Encoding: name, BOM: t.BOM}, err
}

// LineEnding returns the ending of the first line, or "\n" if it has none. A lone carriage return
// counts only in a text that has no line feed.
func (t Text) LineEnding() string {
	first, _, found := strings.Cut(t.Content, "\n")
	switch {
	case found && strings.HasSuffix(first, "\r"):
		return "\r\n"
	case !found && strings.Contains(first, "\r"):
		return "\r"
	}
	return "\n"
}

// toLF returns text with every line ending as \n.
func toLF(text string) string {
	return strings.ReplaceAll(strings.ReplaceAll(text, "\r\n", "\n"), "\r", "\n")
}

// WithLineFeeds returns the content with \n at the end of each line. It keeps a lone carriage return
// inside a line, as in a progress bar's log, so that lines are numbered as editors number them.
func (t Text) WithLineFeeds() string {
	if t.LineEnding() == "\r" {
		return toLF(t.Content)
	}
	return strings.ReplaceAll(t.Content, "\r\n", "\n")
}
