// Package audio converts a recording to a format that transcription services accept, and finds its
// duration.
package audio

import (
	"bytes"
	"encoding/binary"
	"strings"

	"reins/internal/core/run"
)

// Clip is a recording that is ready to send. Services detect the format from Name's extension; the
// original file name is not sent.
type Clip struct {
	Name, MIME string
	Data       []byte
	// Seconds is the length that the file states, or else an estimate.
	Seconds float64
}

// Bytes per second of audio: typical for a voice note, and the most for any compressed format.
const (
	typicalByteRate = 32_000 / 8
	maxByteRate     = 512_000 / 8
)

// Prepare converts an audio file to a Clip.
func Prepare(f run.File) Clip {
	c := Clip{MIME: f.MIME, Data: f.Data}
	if c.MIME == "audio/aac" {
		if wrapped, ok := wrapInM4A(f.Data); ok {
			c.MIME = "audio/mp4"
			c.Data = wrapped
		}
	}
	c.MIME, _, _ = strings.Cut(c.MIME, ";")
	extension := strings.TrimPrefix(strings.TrimPrefix(c.MIME, "audio/"), "x-")
	stated := 0.0
	switch c.MIME {
	case "audio/ogg":
		stated = oggSeconds(c.Data)
	case "audio/mp4":
		extension = "m4a"
		stated = mp4Seconds(c.Data)
	case "audio/mpeg":
		extension = "mp3"
	case "audio/wav":
		if len(c.Data) >= 32 {
			stated = ratio(uint64(len(c.Data)), binary.LittleEndian.Uint32(c.Data[28:]))
		}
	}
	c.Name = "audio." + extension
	c.Seconds = stated
	size := float64(len(c.Data))
	impossible := stated > size || c.MIME != "audio/wav" && stated < size/maxByteRate
	if stated == 0 || impossible {
		c.Seconds = size / typicalByteRate
	}
	return c
}

func ratio(count uint64, perSecond uint32) float64 {
	if perSecond == 0 {
		return 0
	}
	return float64(count) / float64(perSecond)
}

// oggSeconds reads the duration from the last page's granule position, which Opus counts at 48 kHz.
// It returns 0 if unknown.
func oggSeconds(data []byte) float64 {
	last := bytes.LastIndex(data, []byte("OggS\x00"))
	if last < 0 || len(data) < last+14 || !bytes.Contains(data[:min(len(data), 64)], []byte("OpusHead")) {
		return 0
	}
	return ratio(binary.LittleEndian.Uint64(data[last+6:]), 48_000)
}

// mp4Seconds reads the duration from a version 0 movie header (mvhd). It returns 0 if there is
// none.
func mp4Seconds(data []byte) float64 {
	_, header, _ := bytes.Cut(data, []byte("mvhd\x00\x00\x00\x00"))
	if len(header) < 16 {
		return 0
	}
	return ratio(uint64(binary.BigEndian.Uint32(header[12:])), binary.BigEndian.Uint32(header[8:]))
}
