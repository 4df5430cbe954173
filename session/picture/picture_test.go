package picture

import (
	"bytes"
	"encoding/binary"
	"hash/crc32"
	"image"
	"image/color"
	"image/draw"
	"image/jpeg"
	"image/png"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func asPNG(t *testing.T, m image.Image) []byte {
	var out bytes.Buffer
	require.NoError(t, (&png.Encoder{CompressionLevel: png.NoCompression}).Encode(&out, m))
	return out.Bytes()
}

func TestASmallImageIsSentAsItIs(t *testing.T) {
	data := asPNG(t, image.NewGray(image.Rect(0, 0, maxSide, 3)))
	fitted, note, err := Fit(data)
	require.NoError(t, err)
	assert.Equal(t, data, fitted.Data)
	assert.Empty(t, note)
}

func TestAWideImageIsScaledAndKeepsItsLook(t *testing.T) {
	wide := image.NewRGBA(image.Rect(0, 0, 4000, 20))
	red := color.RGBA{R: 255, A: 255}
	draw.Draw(wide, image.Rect(2000, 0, 4000, 20), image.NewUniform(red), image.Point{}, draw.Src)
	fitted, note, err := Fit(asPNG(t, wide))
	require.NoError(t, err)
	assert.Equal(t, " [scaled down from 4000×20 to 2000×10 pixels]", note)
	scaled, err := png.Decode(bytes.NewReader(fitted.Data))
	require.NoError(t, err)
	assert.Equal(t, color.RGBA{}, color.RGBAModel.Convert(scaled.At(990, 5)))
	assert.Equal(t, red, color.RGBAModel.Convert(scaled.At(1999, 9)))

	_, note, err = Fit(asPNG(t, image.NewGray(image.Rect(0, 0, 1, 9000))))
	require.NoError(t, err)
	assert.Contains(t, note, "to 1×2000")
}

func TestNoiseBecomesAJPEGOnWhite(t *testing.T) {
	noise := image.NewRGBA(image.Rect(0, 0, 1100, 1100))
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise.Pix[32*noise.Stride:])
	fitted, err := encode(noise, false)
	require.NoError(t, err)
	assert.Equal(t, "image/jpeg", fitted.MIMEType)
	assert.Less(t, len(fitted.Data), maxSent*1100*1100/(maxSide*maxSide), "so that it holds at the largest size too")
	sent, err := jpeg.Decode(bytes.NewReader(fitted.Data))
	require.NoError(t, err)
	assert.Equal(t, color.Gray{Y: 255}, color.GrayModel.Convert(sent.At(0, 0)))
}

func TestWhatIsNoGoodImageIsRefusedWithItsCause(t *testing.T) {
	wide := asPNG(t, image.NewGray(image.Rect(0, 0, 4000, 20)))
	claiming := func(height uint32) []byte {
		data := bytes.Clone(wide)
		binary.BigEndian.PutUint32(data[20:], height) // in its header, which has a checksum
		binary.BigEndian.PutUint32(data[29:], crc32.ChecksumIEEE(data[12:29]))
		return data
	}
	for want, data := range map[string][]byte{
		"text/plain; charset=utf-8, not a PNG": []byte("words"),
		"the image is damaged":                 wide[:12],
		"cannot be scaled down":                wide[:len(wide)/2],
		"4000×16001 pixels, over the limit":    claiming(maxPixels/4000 + 1),
		"not enough pixel data":                claiming(maxPixels / 4000), // at the limit, it is decoded
		"over the limit of 20 MiB":             make([]byte, MaxSize+1),
	} {
		_, _, err := Fit(data)
		assert.ErrorContains(t, err, want)
	}
}

func TestAPhotoIsTurnedUpright(t *testing.T) {
	stored := image.NewGray(image.Rect(0, 0, 32, 16))
	draw.Draw(stored, image.Rect(0, 0, 8, 8), image.White, image.Point{}, draw.Src)
	var photo bytes.Buffer
	require.NoError(t, jpeg.Encode(&photo, stored, nil))
	for number, whiteCorner := range map[byte]image.Point{1: {0, 0}, 2: {31, 0}, 3: {31, 15}, 4: {0, 15}, 5: {0, 0}, 6: {15, 0}, 7: {15, 31}, 8: {0, 31}} {
		exif := "\xff\xe1\x00\x22Exif\x00\x00MM\x00*\x00\x00\x00\x08\x00\x01\x01\x12\x00\x03\x00\x00\x00\x01\x00" + string(number) + "\x00\x00\x00\x00\x00\x00"
		fitted, note, err := Fit(append([]byte("\xff\xd8"+exif), photo.Bytes()[2:]...))
		require.NoError(t, err)
		assert.Empty(t, note)
		shown, err := jpeg.Decode(bytes.NewReader(fitted.Data))
		require.NoError(t, err)
		assert.Equal(t, number >= 5, shown.Bounds().Dy() == 32, number)
		red, _, _, _ := shown.At(whiteCorner.X, whiteCorner.Y).RGBA()
		assert.Greater(t, red, uint32(0xf000), number)
	}
}
