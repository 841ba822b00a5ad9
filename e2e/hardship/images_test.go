package hardship

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"image"
	"image/png"
	"math/rand/v2"
	"net/http/httptest"
	"runtime"
	"runtime/debug"
	"slices"
	"sync/atomic"
	"testing"

	"reins/client"
	"reins/internal/model/modeltest"
	"reins/internal/testkit/expect"
	"reins/internal/testkit/reinstest"
)

func TestImagesInOldTurnsAreSentWithoutBeingHeldInMemory(t *testing.T) {
	info, _ := debug.ReadBuildInfo()
	if runtime.GOOS != "linux" || slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		t.Skip("measuring peak RSS needs Linux, and no race detector")
	}
	const sessions = 8
	// Noise does not compress, so this is nearly the largest image that is sent as it is.
	noise := image.NewGray(image.Rect(0, 0, 1170, 1170))
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise.Pix)
	var photo bytes.Buffer
	expect.OK(t, png.Encode(&photo, noise))

	// The model answers no "thanks" until it has them all, so the turns overlap.
	var thanked atomic.Int64
	allThanked := make(chan struct{})
	server := httptest.NewServer(modeltest.Handler(func(r modeltest.Request) modeltest.Turn {
		seen := 0
		for _, m := range r.Messages {
			for _, b := range m.Blocks {
				if bytes.Equal(b.Data, photo.Bytes()) {
					seen++
				}
			}
		}
		turn := modeltest.Turn{Text: fmt.Sprint(seen, " images")}
		if r.Last().Text() == "thanks" {
			turn.Hold = allThanked
			if thanked.Add(1) == sessions {
				close(allThanked)
			}
		}
		return turn
	}))
	t.Cleanup(server.Close)
	g := reinstest.New(t, reinstest.ModelConfig("anthropic", server.URL)+"\nagents: {main: {model: test}}").Start()
	attachment := client.Attachment{DataBase64: base64.StdEncoding.EncodeToString(photo.Bytes())}
	for i := range sessions {
		for range scaled(1, 2) {
			r := g.Run(client.RunRequest{Agent: "main", SessionKey: fmt.Sprint("s", i), Message: "look", Attachments: slices.Repeat([]client.Attachment{attachment}, 10)})
			expect.Equal(t, "the reply to the upload", r.Output, "10 images")
		}
	}
	t.Logf("peak RSS of the uploads: %d MiB", peakMiB(g))
	g.Stop() // a new process has a peak of its own
	g.Start()

	before := peakMiB(g)
	var runs []client.Run
	for i := range sessions {
		runs = append(runs, expect.Must(g.Client.Submit(t.Context(), client.RunRequest{Agent: "main", SessionKey: fmt.Sprint("s", i), Message: "thanks"})))
	}
	for _, r := range runs {
		expect.Equal(t, "the reply to the thanks", expect.Must(g.Client.Wait(t.Context(), r.ID)).Output, "10 images")
	}
	after := peakMiB(g)
	t.Logf("peak RSS rose from %d to %d MiB", before, after)
	// The images with one copy of their base64 would take 244 MiB.
	expect.Equal(t, "the peak rose by less than 192 MiB", after-before < 192, true)
}
