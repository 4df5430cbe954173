package picture

import (
	"bytes"
	"encoding/binary"
	"image"
)

// An orientation is how a camera says that its pixels are to be shown. Models are given only the pixels.
type orientation struct{ mirrorX, mirrorY, transpose bool }

var upright orientation

// exifOrientations are by their number in EXIF. The mirrors apply to the stored pixels.
var exifOrientations = map[uint16]orientation{
	2: {mirrorX: true}, 3: {mirrorX: true, mirrorY: true}, 4: {mirrorY: true}, 5: {transpose: true},
	6: {mirrorY: true, transpose: true}, 7: {mirrorX: true, mirrorY: true, transpose: true}, 8: {mirrorX: true, transpose: true},
}

// orientationOf reads the first directory of a JPEG's EXIF data.
func orientationOf(data []byte) orientation {
	const headerSize, entrySize, orientationTag = 8, 12, 0x112
	tiff := exifOf(data)
	if len(tiff) < headerSize {
		return upright
	}
	var order binary.ByteOrder = binary.BigEndian
	if tiff[0] == 'I' {
		order = binary.LittleEndian
	}
	directory := tiff[min(order.Uint32(tiff[4:]), uint32(len(tiff)-2)):]
	for count, entries := order.Uint16(directory), directory[2:]; count > 0 && len(entries) >= entrySize; count, entries = count-1, entries[entrySize:] {
		if order.Uint16(entries) == orientationTag {
			return exifOrientations[order.Uint16(entries[8:])]
		}
	}
	return upright
}

// exifOf returns what follows the label of a JPEG's EXIF segment, or nil.
func exifOf(data []byte) []byte {
	const startOfScan = 0xda
	rest, isJPEG := bytes.CutPrefix(data, []byte("\xff\xd8"))
	for isJPEG && len(rest) >= 4 && rest[0] == 0xff && rest[1] != startOfScan {
		if tiff, found := bytes.CutPrefix(rest[4:], []byte("Exif\x00\x00")); found {
			return tiff
		}
		rest = rest[min(2+int(binary.BigEndian.Uint16(rest[2:])), len(rest)):]
	}
	return nil
}

func (o orientation) shownSize(stored image.Point) image.Point {
	if o.transpose {
		return image.Pt(stored.Y, stored.X)
	}
	return stored
}

func (o orientation) turnUpright(stored *image.RGBA) *image.RGBA {
	if o == upright {
		return stored
	}
	size := stored.Rect.Size()
	shown := image.NewRGBA(image.Rectangle{Max: o.shownSize(size)})
	for y := range size.Y {
		for x := range size.X {
			to := image.Pt(x, y)
			if o.mirrorX {
				to.X = size.X - 1 - x
			}
			if o.mirrorY {
				to.Y = size.Y - 1 - y
			}
			to = o.shownSize(to)
			shown.SetRGBA(to.X, to.Y, stored.RGBAAt(x, y))
		}
	}
	return shown
}
