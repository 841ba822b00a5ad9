package model

import (
	"bufio"
	"bytes"
	"context"
	"crypto/rand"
	"encoding/base64"
	"encoding/hex"
	"io"
	"net/http"
	"slices"

	"reins/internal/core/run"
)

// imagePartBytes is the most of its stored images that a request holds in memory at a time. SQLite
// reads the whole file for each part, so smaller parts cost more time.
const imagePartBytes = 2 << 20

// storedImage is an image whose content is read only while a request is being sent. Until then, a
// random placeholder stands for its base64, so no text in the conversation can be mistaken for it.
type storedImage struct {
	run.FileInfo
	placeholder []byte
}

// withPlaceholders returns a copy of a request in which each image without Data encodes as its
// placeholder, and those images in order.
func withPlaceholders(req Request) (Request, []storedImage) {
	var images []storedImage
	req.Messages = slices.Clone(req.Messages)
	for i, m := range req.Messages {
		for j, b := range m.Blocks {
			if b.Type != run.BlockFile || b.Data != nil {
				continue
			}
			random := make([]byte, 16)
			_, _ = rand.Read(random) // never fails
			// These 32 hex digits are valid base64, and the leak check takes them for no credential.
			placeholder := hex.AppendEncode(nil, random)
			req.Messages[i].Blocks = slices.Clone(req.Messages[i].Blocks)
			req.Messages[i].Blocks[j].Data, _ = base64.StdEncoding.AppendDecode(nil, placeholder)
			images = append(images, storedImage{*b.File, placeholder})
		}
	}
	return req, images
}

// requestBody is the body of a request to a provider. It can be sent any number of times.
type requestBody struct {
	// encoded has the placeholder of each of images, in the same order.
	encoded  []byte
	images   []storedImage
	filePart FilePartFunc
}

// newRequestBody returns the body that sends encoded with its placeholders filled in. It skips an
// image that the codec left out because the API has no place for it.
func newRequestBody(encoded []byte, images []storedImage, filePart FilePartFunc) requestBody {
	b := requestBody{encoded: encoded, filePart: filePart}
	for _, image := range images {
		if bytes.Contains(encoded, image.placeholder) {
			b.images = append(b.images, image)
		}
	}
	return b
}

// newRequest returns an HTTP request with this body. The request states its length, because some
// servers refuse a chunked body, and the transport can send it again on another connection.
func (b requestBody) newRequest(ctx context.Context, method, url string) (*http.Request, error) {
	req, err := http.NewRequestWithContext(ctx, method, url, bytes.NewReader(b.encoded))
	if err != nil || len(b.images) == 0 {
		return req, err
	}
	for _, image := range b.images {
		req.ContentLength += int64(base64.StdEncoding.EncodedLen(image.Size) - len(image.placeholder))
	}
	req.GetBody = func() (io.ReadCloser, error) {
		r, w := io.Pipe()
		go func() { w.CloseWithError(b.write(ctx, w)) }() // the transport always closes r, which ends this
		return r, nil
	}
	req.Body, err = req.GetBody()
	return req, err
}

func (b requestBody) write(ctx context.Context, w io.Writer) error {
	buffered := bufio.NewWriterSize(w, 32<<10)
	rest := b.encoded
	for _, image := range b.images {
		before, after, _ := bytes.Cut(rest, image.placeholder)
		if _, err := buffered.Write(before); err != nil {
			return err
		}
		if err := b.writeImage(ctx, buffered, image.FileInfo); err != nil {
			return err
		}
		rest = after
	}
	if _, err := buffered.Write(rest); err != nil {
		return err
	}
	return buffered.Flush()
}

func (b requestBody) writeImage(ctx context.Context, w io.Writer, image run.FileInfo) error {
	encoder := base64.NewEncoder(base64.StdEncoding, w)
	for offset := 0; offset < image.Size; offset += imagePartBytes {
		length := min(imagePartBytes, image.Size-offset)
		part, err := b.filePart(ctx, image.ID, offset, length)
		if err != nil {
			return imageError{err}
		}
		if len(part) != length {
			return imageError{run.Errorf(run.CodeNotFound, "part of the stored image %q is missing: reset the session", image.Name)}
		}
		if _, err := encoder.Write(part); err != nil {
			return err
		}
	}
	return encoder.Close()
}

// imageError is a failure to read a stored image, for which the provider is not at fault.
type imageError struct{ error }
