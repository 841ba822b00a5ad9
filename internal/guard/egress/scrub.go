package egress

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"fmt"
	"html"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"golang.org/x/text/transform"

	"reins/internal/core/run"
)

// minEncodedBytes is the shortest encoded form of a value that is looked for. A shorter one would match
// by chance.
const minEncodedBytes = 8

type replacement struct{ old, new string }

// spellings returns the forms in which a server that repeats a value is likely to write it.
func spellings(value string) []string {
	quoted := string(run.JSON(value))
	quoted = quoted[1 : len(quoted)-1]
	forms := []string{value, quoted, strings.ReplaceAll(quoted, "/", `\/`), url.QueryEscape(value), url.PathEscape(value), html.EscapeString(value)}
	// Within a longer text, the base64 of a value depends on where it starts. The characters at each end
	// depend on its neighbours too, so they are left out.
	for offset := range 3 {
		encoded := base64.StdEncoding.EncodeToString([]byte(strings.Repeat(" ", offset) + value))
		if from, to := (offset*4+2)/3, (offset+len(value))*4/3; to-from >= minEncodedBytes {
			forms = append(forms, encoded[from:to], strings.NewReplacer("+", "-", "/", "_").Replace(encoded[from:to]))
		}
	}
	slices.Sort(forms)
	return slices.Compact(forms)
}

// scrub replaces the values of a host's secrets by their placeholders, in a response's headers and body.
func (s *swap) scrub(resp *http.Response) error {
	if len(s.hidden) == 0 {
		return nil
	}
	hide := scrubber(slices.Clone(s.encoded))
	for _, secret := range s.hidden {
		for _, form := range spellings(secret.Value) {
			hide = append(hide, replacement{form, secret.Placeholder})
		}
	}
	for name, values := range resp.Header {
		for i := range values {
			values[i], _, _ = transform.String(hide, values[i])
		}
		if slices.ContainsFunc(s.hidden, func(s Secret) bool { return strings.Contains(strings.ToLower(name), strings.ToLower(s.Value)) }) {
			delete(resp.Header, name)
		}
	}
	if server, upgraded := resp.Body.(upgradedBody); upgraded {
		for i, r := range hide { // a frame states its length, so that must not change
			hide[i].new = strings.Repeat("*", len(r.old))
		}
		resp.Body = upgradedBody{readCloser{transform.NewReader(server, hide), server}, server}
		return nil
	}
	if resp.Request.Method == http.MethodHead || resp.ContentLength == 0 {
		return nil
	}
	body, err := decompress(resp)
	if err != nil {
		return err
	}
	resp.Body = readCloser{trailerDropper{transform.NewReader(body, hide), resp}, resp.Body}
	resp.Header.Del("Content-Length")
	resp.Header.Del("Content-Encoding")
	resp.ContentLength = -1
	resp.Trailer = nil
	return nil
}

// decompress returns a response's content. Some servers compress it although they were asked not to.
func decompress(resp *http.Response) (io.Reader, error) {
	switch encoding := strings.ToLower(strings.Join(resp.Header.Values("Content-Encoding"), ",")); encoding {
	case "", "identity":
		return resp.Body, nil
	case "gzip":
		return gzip.NewReader(resp.Body)
	default:
		return nil, fmt.Errorf("its response is compressed as %.40q, so it cannot be searched for secrets", encoding)
	}
}

type readCloser struct {
	io.Reader
	io.Closer
}

// trailerDropper removes the trailers that reading a body to its end adds to a response.
type trailerDropper struct {
	io.Reader
	resp *http.Response
}

func (t trailerDropper) Read(p []byte) (int, error) {
	n, err := t.Reader.Read(p)
	t.resp.Trailer = nil
	return n, err
}

// scrubber is a transform.Transformer that makes replacements. It holds text back only while that could
// be the start of one, so a stream is not delayed.
type scrubber []replacement

func (scrubber) Reset() {}

func (s scrubber) Transform(dst, src []byte, atEOF bool) (written, read int, err error) {
	for read < len(src) {
		at, match := s.next(src[read:], atEOF)
		n := copy(dst[written:], src[read:read+at])
		written += n
		read += n
		switch {
		case n < at || match != nil && len(match.new) > len(dst)-written:
			return written, read, transform.ErrShortDst
		case match != nil:
			written += copy(dst[written:], match.new)
			read += len(match.old)
		case read < len(src):
			return written, read, transform.ErrShortSrc
		}
	}
	return written, read, nil
}

// next returns the first replacement in text, and where it starts. If there is none, it returns how much
// of text is certain not to begin one.
func (s scrubber) next(text []byte, atEOF bool) (at int, match *replacement) {
	at = len(text)
	for i, r := range s {
		if found := bytes.Index(text, []byte(r.old)); found >= 0 && (found < at || found == at && len(r.old) > len(match.old)) {
			at, match = found, &s[i]
		}
	}
	if atEOF {
		return at, match
	}
	for _, r := range s {
		for start := max(0, len(text)-len(r.old)+1); start < at; start++ {
			if text[start] == r.old[0] && strings.HasPrefix(r.old, string(text[start:])) {
				at, match = start, nil
			}
		}
	}
	return at, match
}
