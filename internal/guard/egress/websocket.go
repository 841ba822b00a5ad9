package egress

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"io"
	"math"
	"net/http"
	"strings"
)

func isWebSocket(h http.Header) bool { return strings.EqualFold(h.Get("Upgrade"), "websocket") }

// frameReader reads a WebSocket's frames, and passes each one's payload through a filter that keeps its
// length. mask is empty if the payload is not masked.
type frameReader struct {
	from   io.Reader
	filter func(payload io.Reader, mask []byte) io.Reader
	frame  io.Reader // what is left of the current one
}

func (f *frameReader) Read(p []byte) (int, error) {
	for {
		if f.frame == nil {
			header, length, mask, err := readFrameHeader(f.from)
			if err != nil {
				return 0, err
			}
			f.frame = io.MultiReader(bytes.NewReader(header), f.filter(io.LimitReader(f.from, length), mask))
		}
		n, err := f.frame.Read(p)
		if !errors.Is(err, io.EOF) {
			return n, err
		}
		f.frame = nil
		if n > 0 {
			return n, nil
		}
	}
}

// readFrameHeader reads a header as RFC 6455 lays it out: two bytes, then perhaps a longer length, and
// then perhaps a mask.
func readFrameHeader(from io.Reader) (header []byte, length int64, mask []byte, err error) {
	header = make([]byte, 14)
	if _, err := io.ReadFull(from, header[:2]); err != nil {
		return nil, 0, nil, err
	}
	size := uint64(header[1] & 0x7f)
	maskAt := 2
	switch size {
	case 126:
		maskAt += 2
	case 127:
		maskAt += 8
	}
	header = header[:maskAt+4*int(header[1]>>7)]
	if _, err := io.ReadFull(from, header[2:]); err != nil {
		return nil, 0, nil, err
	}
	switch size {
	case 126:
		size = uint64(binary.BigEndian.Uint16(header[2:]))
	case 127:
		size = binary.BigEndian.Uint64(header[2:])
	}
	return header, int64(min(size, math.MaxInt64)), header[maskAt:], nil
}

// checkedMessages reads a client's frames, and fails at a placeholder. The proxy swaps none there, so
// the server would refuse it without saying why.
func checkedMessages(from io.Reader) io.Reader {
	check := &placeholderCheck{where: "a message"}
	return &frameReader{from: from, filter: func(payload io.Reader, mask []byte) io.Reader {
		return io.TeeReader(payload, &unmasker{to: check, mask: mask})
	}}
}

// checkMessages returns a writer that passes a client's frames on until ctx ends, and calls refuse at a
// placeholder.
func checkMessages(ctx context.Context, server io.Writer, refuse func(error)) io.Writer {
	frames, client := io.Pipe()
	context.AfterFunc(ctx, func() { _ = client.Close() })
	go func() {
		_, err := io.Copy(server, checkedMessages(frames))
		if errors.Is(err, errPlaceholder) {
			refuse(err)
		}
		_ = frames.CloseWithError(err)
	}()
	return client
}

// unmasker writes a payload without its mask.
type unmasker struct {
	to   io.Writer
	mask []byte
	at   int
}

func (u *unmasker) Write(p []byte) (int, error) {
	plain := bytes.Clone(p)
	for i := 0; i < len(plain) && len(u.mask) > 0; i++ {
		plain[i] ^= u.mask[u.at]
		u.at = (u.at + 1) % len(u.mask)
	}
	return u.to.Write(plain)
}
