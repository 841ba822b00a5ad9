// Package document turns a file into what a model can take: text and images. It reads text in any
// encoding, PDF, spreadsheets, Word, PowerPoint, OpenDocument and images.
//
// Text is decoded in the caller's process. Every other file is parsed in a child process, under
// limits on time and memory, so that no file can crash the gateway or leave it larger.
package document

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"

	"reins/internal/base/mediatype"
	"reins/internal/base/plaintext"
)

// Reader reads files. The zero Reader works, but compiles the PDF library for each PDF.
type Reader struct {
	// CacheDir keeps the compiled PDF library. That is machine code which the child runs, so no
	// agent may be able to write there.
	CacheDir string
}

// Options choose a part of a file. The zero Options ask for as much as fits, from the start.
type Options struct {
	// Pages are pages of a PDF or slides of a presentation: "3", "3-7", "3-" or "1,4-6".
	Pages string
	// AsImages shows the pages of a PDF as images, even those that have text.
	AsImages bool
	// Sheet is a sheet's name, or its number from 1.
	Sheet string
	// Offset is the first line or row, from 1. Limit is their number.
	Offset, Limit int
	// Encoding is used for text that is not UTF-8.
	Encoding string
	// MaxBytes is the size at which a document's text stops and says how to go on. At least one page,
	// row or line is always returned, and plain text is never cut.
	MaxBytes int
}

// Content is a part of a file. Its text says what remains, and how to ask for it.
type Content struct {
	Text   string
	Images []Image
}

// Image is a PNG or a JPEG of a size that every major provider accepts.
type Image struct {
	// Label tells the images of one file apart, such as "page 3". It is empty for a whole image.
	Label string
	Data  []byte
}

const (
	defaultMaxBytes = 1 << 20
	// noteBytes is kept free for the note that says what remains.
	noteBytes = 200
)

// room returns the number of bytes that a result may fill before its last note.
func (o Options) room() int { return cmp.Or(o.MaxBytes, defaultMaxBytes) - noteBytes }

// Read returns a part of a file. Its errors name the cause and the next step, but not the file.
func (r Reader) Read(ctx context.Context, data []byte, opts Options) (Content, error) {
	if parserFor(data) != nil {
		return runChild(ctx, request{Data: data, Options: opts, CacheDir: r.CacheDir})
	}
	text, err := plaintext.Parse(data, opts.Encoding, "")
	switch {
	case errors.Is(err, plaintext.ErrNotText):
		return Content{}, unreadable(data)
	case err != nil:
		return Content{}, err
	case opts.Pages != "" && opts.Pages != "1":
		return Content{}, errors.New("it is text, which has no pages: use offset and limit")
	}
	part, err := SelectLines(text.WithLineFeeds(), opts, 0)
	return Content{Text: EncodingNote(text, data) + part}, err
}

// EncodingNote returns a line that names the encoding in which data was read, or "" for valid UTF-8.
func EncodingNote(text plaintext.Text, data []byte) string {
	switch {
	case text.Encoding == plaintext.UTF8 && utf8.Valid(data):
		return ""
	case strings.ContainsRune(text.Content, utf8.RuneError):
		return fmt.Sprintf("[read as %s, with \uFFFD for bytes that do not fit it; if the text looks wrong, pass another encoding]\n", text.Encoding)
	case text.BOM:
		return fmt.Sprintf("[read as %s]\n", text.Encoding)
	}
	return fmt.Sprintf("[read as %s; if the text looks wrong, pass another encoding]\n", text.Encoding)
}

// parser reads one family of formats. It runs only in the child.
type parser func(request) (Content, error)

// parserFor returns nil for text, and for a file that no parser reads.
func parserFor(data []byte) parser {
	switch mediatype.Detect(data) {
	case mediatype.PDF:
		return readPDF
	case "application/zip":
		return readArchive
	case "image/png", "image/jpeg", "image/gif", "image/webp", "image/bmp":
		return readImage
	case "application/octet-stream":
		if isTIFF(data) {
			return readImage
		}
	}
	// Viewers accept a PDF that has a few stray bytes before its header.
	if bytes.Contains(data[:min(len(data), 1024)], []byte("%PDF-1.")) && !plaintext.IsText(data) {
		return readPDF
	}
	return nil
}

var errEncrypted = errors.New("it is protected by a password: ask for a copy that is saved without one")

func damaged(kind string, cause error) error {
	return fmt.Errorf("it is a damaged or incomplete %s (%.200s): ask for a new copy", kind, cause.Error())
}

// unreadable says why a file that is not text has no parser.
func unreadable(data []byte) error {
	const (
		compoundFile     = "\xD0\xCF\x11\xE0\xA1\xB1\x1A\xE1"
		encryptedPackage = "E\x00n\x00c\x00r\x00y\x00p\x00t\x00e\x00d\x00P\x00a\x00c\x00k\x00a\x00g\x00e\x00"
	)
	head := string(data[:min(len(data), 32)])
	kind := mediatype.Detect(data)
	switch {
	case strings.HasPrefix(head, compoundFile) && bytes.Contains(data, []byte(encryptedPackage)):
		return errEncrypted
	case strings.HasPrefix(head, compoundFile):
		return errors.New("it is in an old Microsoft Office format (.doc, .xls, .ppt or .msg), which cannot be read: " +
			"ask for it as .docx, .xlsx, .pptx or PDF, or convert it with LibreOffice (soffice --headless --convert-to)")
	case strings.Contains(head, "ftyphei"), strings.Contains(head, "ftypmif1"), strings.Contains(head, "ftypavif"):
		return errors.New("it is a HEIC or AVIF image, which cannot be read: ask for it as JPEG, or convert it with heif-convert or sips")
	case kind == "application/octet-stream", strings.HasPrefix(kind, "text/"):
		return fmt.Errorf("it is not text, a document or an image (%d bytes): open it with a command, or pass an encoding such as utf-16le if it is text", len(data))
	}
	return fmt.Errorf("it is %s (%d bytes), not text, a document or an image: open it with a command", kind, len(data))
}
