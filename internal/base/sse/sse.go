// Package sse reads and writes server-sent events.
package sse

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
)

// MaxEventBytes bounds one event.
const MaxEventBytes = 16 << 20

// ErrTooLarge is returned for an event over MaxEventBytes.
var ErrTooLarge = fmt.Errorf("a server-sent event is over the limit of %d MiB", MaxEventBytes>>20)

// Event is one server-sent event.
type Event struct {
	ID   string
	Name string
	Data []byte
}

// Reader reads a stream of events.
type Reader struct {
	r       *bufio.Reader
	line    []byte
	afterCR bool
	begun   bool
}

// NewReader reads from r.
func NewReader(r io.Reader) *Reader { return &Reader{r: bufio.NewReader(r)} }

// Next returns the next event that has data, or io.EOF. Unlike a browser, it
// returns a last event whose closing blank line is missing, as some servers
// send; an unfinished line is dropped.
func (r *Reader) Next() (Event, error) {
	var e Event
	for {
		line, err := r.readLine()
		if e.Data != nil && (err == nil && len(line) == 0 || errors.Is(err, io.EOF)) {
			e.Data = e.Data[:len(e.Data)-1]
			return e, nil
		}
		if err != nil {
			return Event{}, err
		}
		field, value, _ := bytes.Cut(line, []byte(":"))
		value = bytes.TrimPrefix(value, []byte(" "))
		switch string(field) {
		case "":
			if len(line) == 0 {
				e = Event{}
			}
		case "id":
			e.ID = string(value)
		case "event":
			e.Name = string(value)
		case "data", "error": // llama.cpp has sent its errors in a field of that name
			if len(e.Data)+len(value) > MaxEventBytes {
				return Event{}, ErrTooLarge
			}
			if string(field) == "error" {
				e.Name = "error"
			}
			e.Data = append(append(e.Data, value...), '\n')
		}
	}
}

// readLine returns a line that ends in LF, CR or both, valid until the next call.
func (r *Reader) readLine() ([]byte, error) {
	r.line = r.line[:0]
	for {
		if _, err := r.r.Peek(1); err != nil {
			return nil, err
		}
		buf, _ := r.r.Peek(r.r.Buffered())
		if r.afterCR && buf[0] == '\n' {
			buf = buf[1:]
			_, _ = r.r.Discard(1)
		}
		end := bytes.IndexAny(buf, "\r\n")
		r.afterCR = end >= 0 && buf[end] == '\r'
		if end >= 0 {
			buf = buf[:end]
		}
		if len(r.line)+len(buf) > MaxEventBytes {
			return nil, ErrTooLarge
		}
		r.line = append(r.line, buf...)
		_, _ = r.r.Discard(len(buf))
		if end < 0 {
			continue
		}
		_, _ = r.r.Discard(1)
		if !r.begun {
			r.begun = true
			return bytes.TrimPrefix(r.line, []byte("\uFEFF")), nil
		}
		return r.line, nil
	}
}

// Append adds an event's wire form to buf. Its id and name hold no line breaks.
func Append(buf []byte, e Event) []byte {
	if e.ID != "" {
		buf = fmt.Appendf(buf, "id: %s\n", e.ID)
	}
	if e.Name != "" {
		buf = fmt.Appendf(buf, "event: %s\n", e.Name)
	}
	for line := range bytes.SplitSeq(e.Data, []byte("\n")) {
		buf = append(append(append(buf, "data: "...), line...), '\n')
	}
	return append(buf, '\n')
}
