package sse_test

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"reins/internal/base/sse"
)

func readAll(r io.Reader) (events []string, err error) {
	for reader := sse.NewReader(r); ; {
		e, err := reader.Next()
		if err != nil {
			return events, err
		}
		events = append(events, fmt.Sprintf("%s|%s|%s", e.ID, e.Name, e.Data))
	}
}

func TestReader(t *testing.T) {
	for stream, want := range map[string][]string{
		"data: a\n\ndata:b\n\n":                      {"||a", "||b"},
		"\uFEFFid: 1\r\nevent: e\r\ndata: a\r\n\r\n": {"1|e|a"},
		"data: a\rdata:  b\r\r":                      {"||a\n b"},
		": ping\n\nevent: x\n\ndata\n\n":             {"||"},
		"data: a\n":                                  {"||a"},
		"data: a\n\ndata: cut":                       {"||a"},
		"error: {}\n\n":                              {"|error|{}"},
	} {
		if got, err := readAll(strings.NewReader(stream)); !slices.Equal(got, want) || !errors.Is(err, io.EOF) {
			t.Errorf("%q: got %q, %v; want %q", stream, got, err, want)
		}
	}
}

func TestEventsAreBounded(t *testing.T) {
	half := strings.Repeat("x", sse.MaxEventBytes/2+1)
	for _, stream := range []string{"data: " + half + half, "data: " + half + "\ndata: " + half + "\n"} {
		if _, err := readAll(strings.NewReader(stream)); !errors.Is(err, sse.ErrTooLarge) {
			t.Errorf("got %v", err)
		}
	}
}

// However a stream is cut into reads, it gives the same events, and writing
// those out gives them again.
func FuzzReader(f *testing.F) {
	f.Add([]byte("id: 1\r\nevent: e\rdata: a\ndata\n\n: c\nerror: x\n"))
	f.Fuzz(func(t *testing.T, stream []byte) {
		whole, _ := readAll(bytes.NewReader(stream))
		if bytewise, _ := readAll(iotest.OneByteReader(bytes.NewReader(stream))); !slices.Equal(whole, bytewise) {
			t.Fatalf("whole: %q; byte by byte: %q", whole, bytewise)
		}
		var written []byte
		for reader := sse.NewReader(bytes.NewReader(stream)); ; {
			e, err := reader.Next()
			if err != nil {
				break
			}
			written = sse.Append(written, e)
		}
		if again, _ := readAll(bytes.NewReader(written)); !slices.Equal(whole, again) {
			t.Fatalf("read %q; written and read again: %q", whole, again)
		}
	})
}
