// Package tomlfile reads TOML files that people write by hand. Its errors name
// the file, the line and the key, and for a mistyped key the likely one.
package tomlfile

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"syscall"

	"github.com/pelletier/go-toml/v2"

	"agent-sidecar/internal/home"
)

// MaxSize is the largest file that is read.
const MaxSize = 1 << 20

// A File is a decoded document. It remembers where each key stood, so that
// later checks can point at it.
type File struct {
	// Key is the document's root table.
	*Key
	// Unknown lists, in order, the keys that the target has no field for.
	Unknown []*Key
}

// Read decodes the file at path into target, a pointer to a struct whose fields
// have toml tags. Fields that the file leaves out keep their values. For a
// missing file the error wraps fs.ErrNotExist; for a dangling link it does not,
// because settings that the user believes in force would silently be lost.
func Read(path string, target any) (*File, error) {
	data, err := ReadText(path)
	if err != nil {
		return nil, err
	}
	return Parse(path, data, target)
}

// ReadText reads a file of settings as Read does, up to one byte more than MaxSize.
func ReadText(path string) ([]byte, error) {
	f, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0) // a FIFO must not block us
	if err != nil {
		if missing, linkErr := os.Readlink(path); linkErr == nil && errors.Is(err, os.ErrNotExist) {
			return nil, fmt.Errorf("%s is a link to %s, which does not exist", path, missing)
		}
		return nil, err
	}
	defer f.Close()
	return io.ReadAll(io.LimitReader(f, MaxSize+1))
}

// Parse is Read for a document in memory. Errors call it name.
func Parse(name string, data []byte, target any) (*File, error) {
	if len(data) > MaxSize {
		return nil, fmt.Errorf("%s is larger than the limit of 1 MiB", name)
	}
	if bytes.HasPrefix(data, []byte("\xff\xfe")) || bytes.HasPrefix(data, []byte("\xfe\xff")) {
		return nil, fmt.Errorf("%s is saved as UTF-16; save it as UTF-8", name)
	}
	// TOML keeps the line ends of multi-line strings; a user does not mean that.
	data = bytes.ReplaceAll(bytes.TrimPrefix(data, []byte("\ufeff")), []byte("\r\n"), []byte("\n"))

	root, err := outline(name, data)
	if err != nil {
		return nil, err
	}
	file := &File{Key: root}
	if err := file.check(root, reflect.TypeOf(target)); err != nil {
		return nil, err
	}
	if err := toml.Unmarshal(data, target); err != nil {
		return nil, locate(name, err)
	}
	return file, nil
}

func locate(name string, err error) error {
	decode, ok := errors.AsType[*toml.DecodeError](err)
	if !ok {
		return fmt.Errorf("%s: %w", name, err)
	}
	line, _ := decode.Position()
	message := strings.TrimPrefix(decode.Error(), "toml: ")
	if key := decode.Key(); len(key) > 0 {
		message = strings.Join(key, ".") + ": " + message
	}
	return fmt.Errorf("%s:%d: %s", name, line, message)
}

// Strict returns an error for the first unknown key, if there is one.
func (f *File) Strict() error {
	if len(f.Unknown) == 0 {
		return nil
	}
	return f.Unknown[0].UnknownError()
}

// LocalPath makes absolute a path on this machine that the file mentions:
// ~ is the home folder, and a relative path starts in the file's own folder.
func (f *File) LocalPath(path string) (string, error) {
	path, err := home.Expand(path)
	if err != nil {
		return "", err
	}
	if !filepath.IsAbs(path) {
		path = filepath.Join(filepath.Dir(f.file), path)
	}
	return filepath.Abs(path)
}
