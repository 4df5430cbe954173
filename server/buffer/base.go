package buffer

import (
	"bytes"
	"os"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"agent-sidecar/envs/local/hostfs"
	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/patch"
)

// A base is the version of a file that a buffer's text builds on. What the disk
// has gained since then would be lost if the buffer were saved.
type base struct {
	data []byte
	// loaded is the file's time of modification as the editor knows it, or zero if that is not certain.
	loaded time.Time
}

// onDisk reads a file. The time is taken first, so a change in between makes it too old, never too new.
func onDisk(path machine.Path) (file machine.File, modified time.Time) {
	if info, err := os.Stat(string(path)); err == nil {
		modified = info.ModTime()
	}
	return hostfs.Peek(path, machine.MaxFileSize), modified
}

// onceStill is onDisk, but gives a program that is writing the file a moment to finish.
func onceStill(path machine.Path) (file machine.File, modified time.Time) {
	const quiet, tries = 50 * time.Millisecond, 10
	for range tries {
		last := modified
		if file, modified = onDisk(path); time.Since(modified) > quiet || modified.Equal(last) {
			break
		}
		time.Sleep(quiet)
	}
	return file, modified
}

// adoptDisk makes the file the buffer's base if the buffer shows it, or regardless, and reports the former.
func (doc document) adoptDisk(regardless bool) (shown bool) {
	file, modified := onDisk(doc.path)
	switch shown = shows(doc.text, file.Data); {
	case shown:
		doc.base.Store(&base{file.Data, modified})
	case regardless:
		doc.base.Store(&base{data: file.Data})
	}
	return shown
}

// shows reports whether text is how an editor would show data. Of a file that is not UTF-8, only the ASCII counts.
func shows(text string, data []byte) bool {
	data, _ = patch.Decode(data)
	bare := func(data []byte) []byte { return normalised(bytes.TrimPrefix(data, []byte(byteOrderMark))) }
	if utf8.Valid(data) {
		return bytes.Equal(bare([]byte(text)), bare(data))
	}
	ascii := func(data []byte) []byte {
		return bare(slices.DeleteFunc(slices.Clone(data), func(b byte) bool { return b == 0 || b >= utf8.RuneSelf }))
	}
	return bytes.Equal(ascii([]byte(text)), ascii(data))
}

// inStyleOf returns a file's data with the mark and the line ends that a buffer's text has.
func inStyleOf(text string, data []byte) []byte {
	data, _ = patch.Decode(data)
	if !strings.HasPrefix(text, byteOrderMark) {
		data = bytes.TrimPrefix(data, []byte(byteOrderMark))
	}
	lf := bytes.ReplaceAll(data, []byte("\r\n"), []byte("\n"))
	switch strings.Count(text, "\r\n") {
	case 0:
		return lf
	case strings.Count(text, "\n"):
		return bytes.ReplaceAll(lf, []byte("\n"), []byte("\r\n"))
	default:
		return data
	}
}
