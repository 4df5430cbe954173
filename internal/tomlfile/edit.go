package tomlfile

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"syscall"

	"agent-sidecar/internal/durable"
)

// Edit replaces a file's text, which is empty if it is missing, with what change makes of it.
// Edits in one folder take turns, and a file that is a link stays one.
func Edit(path string, change func(old []byte) ([]byte, error)) error {
	if err := durable.MkdirAll(filepath.Dir(path)); err != nil {
		return err
	}
	dir, err := os.Open(filepath.Dir(path))
	if err != nil {
		return err
	}
	defer dir.Close()
	if err := syscall.Flock(int(dir.Fd()), syscall.LOCK_EX); err != nil {
		return fmt.Errorf("lock %s: %w", dir.Name(), err)
	}
	old, err := ReadText(path)
	if err == nil {
		path, err = filepath.EvalSymlinks(path)
	} else if errors.Is(err, fs.ErrNotExist) {
		err = nil
	}
	if err != nil {
		return err
	}
	text, err := change(old)
	if err != nil || bytes.Equal(text, old) {
		return err
	}
	return durable.WriteFile(path, text)
}

// Append returns text with a table at its end, after a blank line.
func Append(text, table []byte) []byte {
	if len(text) > 0 {
		table = append([]byte("\n"), table...)
		if text[len(text)-1] != '\n' {
			table = append([]byte("\n"), table...)
		}
	}
	return slices.Concat(text, withLineEndsOf(text, table))
}

// Prepend returns text with lines at its start.
func Prepend(text, lines []byte) []byte {
	body := bytes.TrimPrefix(text, []byte("\ufeff"))
	return slices.Concat(text[:len(text)-len(body)], withLineEndsOf(text, lines), body)
}

// Replace returns the text that k was read from, with other lines in place of k's. Lines
// that hold only a comment stay. Keys can share a line, so the caller must check the result.
func (k *Key) Replace(text, lines []byte) []byte {
	body := bytes.TrimPrefix(text, []byte("\ufeff"))
	all := slices.Collect(bytes.Lines(body))
	start, end := k.line-1, k.root().firstLineAfter(k.lastLine(), len(all)+1)-1
	isComment := func(line []byte) bool { return bytes.HasPrefix(bytes.TrimSpace(line), []byte("#")) }
	for isComment(all[end-1]) || len(bytes.TrimSpace(all[end-1])) == 0 {
		end--
	}
	comments := slices.DeleteFunc(slices.Clone(all[start:end]), func(line []byte) bool { return !isComment(line) })
	parts := slices.Concat([][]byte{text[:len(text)-len(body)]}, all[:start], comments, [][]byte{withLineEndsOf(text, lines)}, all[end:])
	return bytes.Join(parts, nil)
}

// lastLine is where the last key or item in k begins.
func (k *Key) lastLine() int {
	line := k.line
	for _, child := range k.children {
		line = max(line, child.lastLine())
	}
	return line
}

func (k *Key) firstLineAfter(line, best int) int {
	if k.line > line {
		best = min(best, k.line)
	}
	for _, child := range k.children {
		best = child.firstLineAfter(line, best)
	}
	return best
}

func withLineEndsOf(text, lines []byte) []byte {
	if bytes.Contains(text, []byte("\r\n")) {
		return bytes.ReplaceAll(lines, []byte("\n"), []byte("\r\n"))
	}
	return lines
}
