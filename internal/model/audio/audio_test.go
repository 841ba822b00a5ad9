package audio

import (
	"crypto/sha256"
	"fmt"
	"os"
	"testing"

	"reins/internal/core/run"
	"reins/internal/testkit/expect"
)

// tone returns two seconds of sound that FFmpeg encoded.
func tone(t testing.TB, extension string) []byte {
	data, err := os.ReadFile("testdata/tone." + extension)
	expect.OK(t, err)
	return data
}

func TestRecordingsAreSentAsServicesWantThem(t *testing.T) {
	for _, c := range []struct{ from, ending, name, declared, want string }{
		{"Telegram", "ogg", "voice.ogg", "", "audio.ogg audio/ogg 2.0"},
		{"Telegram, as a file", "mp3", "audio", "", "audio.mp3 audio/mpeg 0.6"},
		{"WhatsApp", "ogg", "audio.ogg", "audio/ogg; codecs=opus", "audio.ogg audio/ogg 2.0"},
		{"Discord", "ogg", "voice-message.ogg", "audio/ogg", "audio.ogg audio/ogg 2.0"},
		{"Signal on Android", "aac", "attachment.aac", "audio/aac", "audio.m4a audio/mp4 2.0"},
		{"Signal on iOS", "mp4", "attachment.aac", "audio/aac", "audio.m4a audio/mp4 2.0"},
		{"Slack", "mp4", "audio_message.m4a", "audio/mp4", "audio.m4a audio/mp4 2.0"},
	} {
		f := run.NewFile(c.name, c.declared, tone(t, c.ending))
		clip := Prepare(f)
		expect.Equal(t, c.from, fmt.Sprintf("%s %s %.1f", clip.Name, clip.MIME, clip.Seconds), c.want)
		expect.Equal(t, c.from+" is audio", f.IsAudio(), true)
	}
	expect.Equal(t, "a video is audio", run.NewFile("a.mp4", "video/mp4", tone(t, "mp4")).IsAudio(), false)
}

// FFmpeg decodes the file with this digest to the same samples as tone.aac.
func TestBareAACIsWrapped(t *testing.T) {
	file, _ := wrapInM4A(tone(t, "aac"))
	expect.Equal(t, "digest", fmt.Sprintf("%.8x", sha256.Sum256(file)), "a192d7e5e50710a3")
}

func FuzzPrepare(f *testing.F) {
	for _, extension := range []string{"ogg", "aac", "mp4"} {
		f.Add(tone(f, extension))
		f.Add(tone(f, extension)[:40])
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		if clip := Prepare(run.NewFile("", "audio/wav", data)); len(data) > 0 && (clip.Seconds <= 0 || clip.Seconds > float64(len(clip.Data))) {
			t.Errorf("%d bytes last %v seconds", len(data), clip.Seconds)
		}
	})
}
