package cli

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"mime"
	"path/filepath"
	"strings"

	"github.com/alecthomas/kong"

	"reins/client"
	"reins/internal/base/plaintext"
	"reins/internal/core/run"
)

// target is the value of --to. It has its own decoder because a Telegram group's id begins with a
// minus, which kong would take for a flag.
type target string

// Decode implements kong.MapperValue.
func (t *target) Decode(ctx *kong.DecodeContext) error {
	token := ctx.Scan.Pop()
	*t = target(token.String())
	if token.IsEOL() || strings.HasPrefix(token.String(), "--") {
		return errors.New("expected a recipient")
	}
	return nil
}

// messageArgs are the arguments that give a message's text and attachments.
type messageArgs struct {
	Message []string `arg:"" help:"What to say; - reads it from standard input."`
	Attach  []string `help:"Attach a file; may be repeated." sep:"none" placeholder:"FILE"`
}

// read loads the message, and returns early if the command is interrupted. A read of a terminal or
// a pipe cannot be cancelled, so the goroutine may last until the process ends.
func (m messageArgs) read(e *env) (string, []client.Attachment, error) {
	var text string
	var files []client.Attachment
	done := make(chan error, 1)
	go func() {
		var err error
		text, files, err = m.load(e.stdin)
		done <- err
	}()
	select {
	case err := <-done:
		return text, files, err
	case <-e.ctx.Done():
		return "", nil, context.Cause(e.ctx)
	}
}

func (m messageArgs) load(stdin io.Reader) (text string, files []client.Attachment, err error) {
	text = strings.Join(m.Message, " ")
	if text == "-" {
		data, err := io.ReadAll(io.LimitReader(stdin, run.MaxMessageBytes+1))
		if err != nil {
			return "", nil, fmt.Errorf("read standard input: %w", err)
		}
		if len(data) > run.MaxMessageBytes {
			return "", nil, usagef("the message is over the limit of %d MiB: send it with --attach", run.MaxMessageBytes>>20)
		}
		text = strings.TrimRight(string(data), "\r\n")
	}
	size := len(text)
	for _, path := range m.Attach {
		data, err := plaintext.ReadBytes(path, run.MaxAttachmentBytes)
		if err != nil {
			return "", nil, usageError{err}
		}
		kind, _, _ := strings.Cut(mime.TypeByExtension(filepath.Ext(path)), ";")
		files = append(files, client.Attachment{Name: filepath.Base(path), MIME: kind, DataBase64: base64.StdEncoding.EncodeToString(data)})
		size += base64.StdEncoding.EncodedLen(len(data))
		if size > run.MaxRequestBytes {
			return "", nil, usagef("the attachments are over the limit of %d MiB as base64: send fewer", run.MaxRequestBytes>>20)
		}
	}
	return text, files, nil
}
