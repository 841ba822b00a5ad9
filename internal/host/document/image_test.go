package document

import (
	"bytes"
	"fmt"
	"image"
	"image/color"
	"image/draw"
	"image/gif"
	"image/jpeg"
	"image/png"
	"math/rand/v2"
	"slices"
	"testing"

	"reins/internal/testkit/expect"
)

func encodePNG(picture image.Image) []byte {
	var out bytes.Buffer
	_ = (&png.Encoder{CompressionLevel: png.BestSpeed}).Encode(&out, picture)
	return out.Bytes()
}

func decode(t *testing.T, shown Image) (image.Image, string) {
	picture, format, err := image.Decode(bytes.NewReader(shown.Data))
	expect.OK(t, err)
	return picture, format
}

func isDark(c color.Color) bool { return color.GrayModel.Convert(c).(color.Gray).Y < 128 }

func TestTilesCoverAnyImageWithinTheLimits(t *testing.T) {
	t.Parallel()
	random := rand.New(rand.NewPCG(1, 2))
	for range 5000 {
		size := image.Pt(1+random.IntN(1<<random.IntN(17)), 1+random.IntN(1<<random.IntN(17)))
		scaled, tiles := layOut(size)
		var covered image.Rectangle
		for i, tile := range tiles {
			if i >= maxTiles || max(tile.Dx(), tile.Dy()) > maxSide || i > 0 && !tile.Overlaps(covered) {
				t.Fatalf("%v is cut into %v", size, tiles)
			}
			covered = covered.Union(tile)
		}
		expect.Equal(t, size.String(), covered, image.Rectangle{Max: scaled})
	}
}

func TestATallScreenshotKeepsItsScale(t *testing.T) {
	t.Parallel()
	screen := image.NewGray(image.Rect(0, 0, 300, 4000))
	screen.SetGray(7, 3999, color.Gray{255})
	content := expect.Must(reader.Read(t.Context(), encodePNG(screen), Options{}))
	expect.Equal(t, "text", content.Text, "[an image of 300x4000 pixels, in 3 parts that overlap a little]")
	last, _ := decode(t, content.Images[2])
	expect.Equal(t, "label", content.Images[2].Label, "part 3 of 3")
	expect.Equal(t, "the one white pixel is dark", isDark(last.At(7, last.Bounds().Dy()-1)), false)
}

func TestAPhotoIsTurnedUpright(t *testing.T) {
	t.Parallel()
	sideways := image.NewGray(image.Rect(0, 0, 80, 40))
	draw.Draw(sideways, image.Rect(0, 0, 40, 40), image.White, image.Point{}, draw.Src)
	var plain bytes.Buffer
	expect.OK(t, jpeg.Encode(&plain, sideways, nil))
	expect.Same(t, expect.Must(reader.Read(t.Context(), plain.Bytes(), Options{})).Images, []Image{{Data: plain.Bytes()}})

	// Orientation 6 means that the left of the stored image is the top.
	const exif = "\xff\xe1\x00\x22Exif\x00\x00MM\x00*\x00\x00\x00\x08\x00\x01\x01\x12\x00\x03\x00\x00\x00\x01\x00\x06\x00\x00\x00\x00\x00\x00"
	content := expect.Must(reader.Read(t.Context(), slices.Insert(plain.Bytes(), 2, []byte(exif)...), Options{}))
	upright, _ := decode(t, content.Images[0])
	expect.Equal(t, "size", upright.Bounds().Size(), image.Pt(40, 80))
	expect.Equal(t, "the top and the bottom are dark", [2]bool{isDark(upright.At(20, 10)), isDark(upright.At(20, 70))}, [2]bool{false, true})
	expect.Lacks(t, content.Images[0].Data, "Exif")
}

func TestImagesBecomeSmallPNGsOrJPEGs(t *testing.T) {
	t.Parallel()
	var transparent bytes.Buffer
	expect.OK(t, gif.Encode(&transparent, image.NewPaletted(image.Rect(0, 0, 9, 9), color.Palette{color.Transparent}), nil))
	picture, format := decode(t, expect.Must(reader.Read(t.Context(), transparent.Bytes(), Options{})).Images[0])
	expect.Equal(t, "a GIF's format", format, "png")
	expect.Equal(t, "its background is dark", isDark(picture.At(0, 0)), false)

	noise := image.NewNRGBA(image.Rect(0, 0, 800, 800))
	expect.Must(rand.NewChaCha8([32]byte{}).Read(noise.Pix))
	shown := expect.Must(reader.Read(t.Context(), encodePNG(noise), Options{})).Images[0]
	_, format = decode(t, shown)
	expect.Equal(t, "a heavy PNG's format", format, "jpeg")
	expect.Equal(t, "it fits", len(shown.Data) <= maxImageBytes, true)
}

func TestAPNGWithDamagedMetadataIsShownWithoutIt(t *testing.T) {
	t.Parallel()
	const afterHeader = 33
	sound := encodePNG(image.NewGray(image.Rect(0, 0, 2, 2)))
	data := slices.Concat(sound[:afterHeader], []byte("\x00\x00\x00\x01iCCPxBAD!"), sound[afterHeader:])
	expect.Equal(t, "the image", string(expect.Must(readImage(request{Data: data})).Images[0].Data), string(sound))
}

func TestAPNGIsJudgedByItsPixelsAndNotByTheirChunksChecksum(t *testing.T) {
	t.Parallel()
	data := encodePNG(image.NewGray(image.Rect(0, 0, 2, 2)))
	const lastChunkBytes = 12
	data[len(data)-lastChunkBytes-1]++ // the chunk's checksum
	expect.Equal(t, "the image", string(expect.Must(readImage(request{Data: data})).Images[0].Data), string(data))
	data[len(data)-lastChunkBytes-5]++ // the checksum of the compressed pixels
	_, err := readImage(request{Data: data})
	expect.Contains(t, fmt.Sprint(err), "damaged")
}
