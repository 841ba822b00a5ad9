package audio

import (
	"encoding/binary"
	"slices"
)

const samplesPerFrame = 1024

// wrapInM4A puts raw AAC (ADTS), which Signal records and OpenAI rejects, in an MP4 container. It
// does not re-encode the audio.
func wrapInM4A(adts []byte) (file []byte, ok bool) {
	if len(adts) < 7 {
		return nil, false
	}
	rates := []uint32{96000, 88200, 64000, 48000, 44100, 32000, 24000, 22050, 16000, 12000, 11025, 8000, 7350}
	profile := adts[2]>>6 + 1
	rateIndex := adts[2] >> 2 & 15
	channels := adts[2]&1<<2 | adts[3]>>6
	var sound, sizes []byte
	for rest := adts; len(rest) >= 7 && rest[0] == 0xFF && rest[1]&0xF6 == 0xF0; {
		header := 9 - 2*int(rest[1]&1)
		size := int(rest[3]&3)<<11 | int(rest[4])<<3 | int(rest[5]>>5)
		if size <= header || size > len(rest) { // the recording was cut off
			break
		}
		sound = append(sound, rest[header:size]...)
		sizes = append(sizes, uint32s(uint32(size-header))...)
		rest = rest[size:]
	}
	if sizes == nil || int(rateIndex) >= len(rates) {
		return nil, false
	}
	rate := rates[rateIndex]
	frames := uint32(len(sizes) / 4)
	length := frames * samplesPerFrame
	unity := uint32s(1<<16, 0, 0, 0, 1<<16, 0, 0, 0, 1<<30)

	// The stream descriptor contains the decoder descriptor, which contains the AAC configuration.
	descriptors := slices.Concat([]byte{3, 25, 0, 1, 0}, []byte{4, 17, 0x40, 0x15}, make([]byte, 11),
		[]byte{5, 2, profile<<3 | rateIndex>>1, rateIndex<<7 | channels<<3}, []byte{6, 1, 2})
	kind := box("ftyp", []byte("M4A \x00\x00\x00\x00M4A isommp42"))
	movie := func(soundAt int) []byte {
		return box("moov",
			box("mvhd", uint32s(0, 0, 0, rate, length, 1<<16, 1<<24, 0, 0), unity, uint32s(0, 0, 0, 0, 0, 0, 2)),
			box("trak",
				box("tkhd", uint32s(3, 0, 0, 1, 0, length, 0, 0, 0, 1<<24), unity, uint32s(0, 0)),
				box("mdia",
					box("mdhd", uint32s(0, 0, 0, rate, length, 0x55C4<<16)),
					box("hdlr", uint32s(0, 0), []byte("soun"), make([]byte, 13)),
					box("minf",
						box("smhd", uint32s(0, 0)),
						box("dinf", box("dref", uint32s(0, 1), box("url ", uint32s(1)))),
						box("stbl",
							box("stsd", uint32s(0, 1),
								box("mp4a", uint32s(0, 1, 0, 0, uint32(channels)<<16|16, 0, rate<<16), box("esds", uint32s(0), descriptors))),
							box("stts", uint32s(0, 1, frames, samplesPerFrame)),
							box("stsc", uint32s(0, 1, 1, frames, 1)),
							box("stsz", uint32s(0, 0, frames), sizes),
							box("stco", uint32s(0, 1, uint32(soundAt))))))))
	}
	// The moov box comes before the audio data, for servers that read the file through a pipe.
	return slices.Concat(kind, movie(len(kind)+len(movie(0))+8), box("mdat", sound)), true
}

func box(name string, parts ...[]byte) []byte {
	content := slices.Concat(parts...)
	return slices.Concat(uint32s(uint32(8+len(content))), []byte(name), content)
}

func uint32s(values ...uint32) (data []byte) {
	for _, v := range values {
		data = binary.BigEndian.AppendUint32(data, v)
	}
	return data
}
