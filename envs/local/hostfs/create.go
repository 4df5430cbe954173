package hostfs

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"strings"

	"golang.org/x/sys/unix"

	"agent-sidecar/internal/durable"
	"agent-sidecar/internal/machine"
)

// errIdentity says that a file was written, with its mode, but is otherwise not like its model.
var errIdentity = errors.New("its owner or attributes cannot be copied")

// create writes a new file that has the owner, attributes and mode of like, if given. Without
// a flush, a power cut after its rename can leave it empty.
func create(path machine.Path, content *machine.Content, like *version, flush func(*os.File) error) error {
	mode, initial := content.Mode, os.FileMode(defaultMode)
	if like != nil {
		mode = like.info.Mode() & modeBits
	}
	if like != nil || mode != 0 {
		initial = 0o600 // private until it has its own mode
	}
	file, err := open(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, initial)
	if err != nil {
		return err
	}
	defer file.Close()
	if _, err := file.Write(content.Data); err != nil {
		return err
	}
	var unlike error
	if like != nil {
		unlike = copyIdentity(file, like)
	}
	if initial != defaultMode {
		if unlike != nil {
			mode &^= os.ModeSetuid | os.ModeSetgid
		}
		if err := file.Chmod(mode); err != nil {
			return err
		}
	}
	if err := cmp.Or(flush(file), file.Close()); err != nil {
		return err
	}
	if unlike != nil {
		return fmt.Errorf("%w: %s", errIdentity, unlike.Error())
	}
	return nil
}

// detach puts an empty file like it in the place of one that has hard links, which keep the data.
func detach(file place) error {
	staged := file.path.Dir().Resolve(".agent-sidecar-" + rand.Text()[:12] + ".new")
	err := writable(file.path)
	if err == nil {
		err = create(staged, &machine.Content{}, &version{path: file.path, info: file.info}, durable.Sync)
	}
	if err == nil {
		err = rename(staged, file.path)
	}
	if err != nil {
		_ = unlink(staged)
	}
	return err
}

// copyIdentity gives file the owner and the extended attributes of like, which include its ACL.
func copyIdentity(file *os.File, like *version) error {
	if err := file.Chown(int(like.stat().Uid), int(like.stat().Gid)); err != nil {
		return err
	}
	names, err := sized(func(buf []byte) (int, error) { return unix.Llistxattr(string(like.path), buf) })
	if errors.Is(err, errors.ErrUnsupported) {
		return nil
	} else if err != nil {
		return err
	}
	for name := range strings.FieldsFuncSeq(string(names), func(r rune) bool { return r == 0 }) {
		value, err := sized(func(buf []byte) (int, error) { return unix.Lgetxattr(string(like.path), name, buf) })
		if err != nil {
			return err
		}
		if err := unix.Fsetxattr(int(file.Fd()), name, value, 0); err != nil {
			return err
		}
	}
	return nil
}

// sized makes a call that first has to be asked how much room its answer needs.
func sized(call func([]byte) (int, error)) ([]byte, error) {
	size, err := call(nil)
	if err != nil || size == 0 {
		return nil, err
	}
	buf := make([]byte, size)
	if size, err = call(buf); err != nil {
		return nil, err
	}
	return buf[:size], nil
}
