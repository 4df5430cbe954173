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
	vast := bytes.Clone(wide)
	binary.BigEndian.PutUint32(vast[20:], maxPixels/4000+1) // the height in its header
	binary.BigEndian.PutUint32(vast[29:], crc32.ChecksumIEEE(vast[12:29]))
	for want, data := range map[string][]byte{
		"text/plain; charset=utf-8, not a PNG": []byte("words"),
		"the image is damaged":                 wide[:12],
		"cannot be scaled down":                wide[:len(wide)/2],
		"4000×16001 pixels, over the limit":    vast,
		"over the limit of 20 MiB":             make([]byte, MaxSize+1),
	} {
		_, _, err := Fit(data)
		assert.ErrorContains(t, err, want)
	}
}
