// Package audio makes a recording fit for a transcription service, and finds its length.
package audio

import (
	"bytes"
	"encoding/binary"
	"strings"

	"reins/internal/core/run"
)

// Clip is a recording as it is sent. Services go by Name's ending, and are not told its real one.
type Clip struct {
	Name, MIME string
	Data       []byte
	// Seconds is the length that the file states, or else an estimate.
	Seconds float64
}

// Bytes in a second of sound: as voice notes usually have, and at most when compressed.
const (
	usualRate = 32_000 / 8
	mostRate  = 512_000 / 8
)

// Prepare makes a clip of a file whose type is audio.
func Prepare(f run.File) Clip {
	c := Clip{MIME: f.MIME, Data: f.Data}
	if c.MIME == "audio/aac" {
		if wrapped, ok := m4a(f.Data); ok {
			c.MIME = "audio/mp4"
			c.Data = wrapped
		}
	}
	c.MIME, _, _ = strings.Cut(c.MIME, ";")
	ending := strings.TrimPrefix(strings.TrimPrefix(c.MIME, "audio/"), "x-")
	stated := 0.0
	switch c.MIME {
	case "audio/ogg":
		stated = oggSeconds(c.Data)
	case "audio/mp4":
		ending = "m4a"
		stated = mp4Seconds(c.Data)
	case "audio/mpeg":
		ending = "mp3"
	case "audio/wav":
		if len(c.Data) >= 32 {
			stated = ratio(uint64(len(c.Data)), binary.LittleEndian.Uint32(c.Data[28:]))
		}
	}
	c.Name = "audio." + ending
	c.Seconds = stated
	size := float64(len(c.Data))
	impossible := stated > size || c.MIME != "audio/wav" && stated < size/mostRate
	if stated == 0 || impossible {
		c.Seconds = size / usualRate
	}
	return c
}

func ratio(count uint64, perSecond uint32) float64 {
	if perSecond == 0 {
		return 0
	}
	return float64(count) / float64(perSecond)
}

// oggSeconds reads the last page's position, which Opus counts at 48 kHz.
func oggSeconds(data []byte) float64 {
	last := bytes.LastIndex(data, []byte("OggS\x00"))
	if last < 0 || len(data) < last+14 || !bytes.Contains(data[:min(len(data), 64)], []byte("OpusHead")) {
		return 0
	}
	return ratio(binary.LittleEndian.Uint64(data[last+6:]), 48_000)
}

// mp4Seconds reads the movie's header, if that is of version 0.
func mp4Seconds(data []byte) float64 {
	_, header, _ := bytes.Cut(data, []byte("mvhd\x00\x00\x00\x00"))
	if len(header) < 16 {
		return 0
	}
	return ratio(uint64(binary.BigEndian.Uint32(header[12:])), binary.BigEndian.Uint32(header[8:]))
}
