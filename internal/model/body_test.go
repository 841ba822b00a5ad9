package model_test

import (
	"bytes"
	"context"
	"errors"
	"math/rand/v2"
	"net/http"
	"strconv"
	"sync/atomic"
	"testing"

	"reins/internal/core/run"
	"reins/internal/model"
	"reins/internal/model/modeltest"
	"reins/internal/testkit/expect"
)

// withStoredImages returns a request with a stored image of each size, and the images' content.
func withStoredImages(sizes ...int) (model.Request, [][]byte) {
	req := chat()
	random := rand.NewChaCha8([32]byte{})
	var images [][]byte
	for i, size := range sizes {
		image := make([]byte, size)
		_, _ = random.Read(image)
		copy(image, "\x89PNG")
		images = append(images, image)
		file := &run.FileInfo{ID: strconv.Itoa(i), Name: "cat.png", MIME: "image/png", Size: size}
		req.Messages[0].Blocks = append(req.Messages[0].Blocks, run.Block{Type: run.BlockFile, File: file})
	}
	req.FilePart = func(_ context.Context, id string, offset, length int) ([]byte, error) {
		return images[expect.Must(strconv.Atoi(id))][offset : offset+length], nil
	}
	return req, images
}

func TestStoredImagesAreReadInPartsAndArriveWholeOnEveryTry(t *testing.T) {
	eachAPI(t, func(t *testing.T, api model.API) {
		r := setUp(t, api, modeltest.Sequence(modeltest.Turn{Status: http.StatusInternalServerError}, modeltest.Turn{Text: "ok"}))
		req, images := withStoredImages(4, 5, 6, 2<<20, 4<<20+1)
		read := req.FilePart
		var tooLong atomic.Int64
		req.FilePart = func(ctx context.Context, id string, offset, length int) ([]byte, error) {
			if length > 2<<20 {
				tooLong.Add(1)
			}
			return read(ctx, id, offset, length)
		}
		r.mustComplete(req)
		expect.Equal(t, "reads of over 2 MiB", tooLong.Load(), 0)
		expect.Equal(t, "tries", len(r.Requests()), 2)
		expect.Equal(t, "both tries are the same, so a provider can cache them", bytes.Equal(r.Requests()[0].Body, r.last().Body), true)
		expect.Same(t, r.last().Header.Get("Content-Length"), strconv.Itoa(len(r.last().Body)))
		for i, image := range images {
			expect.Equal(t, "image "+strconv.Itoa(i)+" is whole", bytes.Equal(r.last().Last().Blocks[i+1].Data, image), true)
		}
	})
}

func TestAnImageThatTheAPIHasNoPlaceForIsLeftOut(t *testing.T) {
	r := setUp(t, model.OpenAI, modeltest.Say("ok"))
	req, images := withStoredImages(10, 20)
	blocks := req.Messages[0].Blocks
	req.Messages = []run.Message{user("hi"), {Role: run.RoleAssistant, Blocks: blocks[:2]}, {Role: run.RoleUser, Blocks: blocks[2:]}}
	r.mustComplete(req)
	expect.Same(t, r.last().Last().Blocks[0].Data, images[1])
}

func TestAnUnreadableImageIsNotBlamedOnTheProvider(t *testing.T) {
	r := setUp(t, model.Anthropic, modeltest.Say("ok"), fallback)
	req, _ := withStoredImages(100)
	gone := errors.New("the file is gone")
	req.FilePart = func(context.Context, string, int, int) ([]byte, error) { return nil, gone }
	c := r.try(req)
	expect.Equal(t, "the error", c.err, gone)
	expect.Equal(t, "retries", len(c.notices), 0)
	expect.Same(t, c.charged, run.Usage{})

	req.FilePart = func(context.Context, string, int, int) ([]byte, error) { return []byte("short"), nil }
	r.try(req).failed(t, run.CodeNotFound, `"cat.png" is missing`)
}
