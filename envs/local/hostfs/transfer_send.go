package hostfs

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"

	"golang.org/x/sys/unix"

	"agent-sidecar/envs/transfer"
	"agent-sidecar/internal/machine"
)

const transferBuffer = 256 << 10

var errChanging = errors.New("it has changed since the copy began")

// List describes what path leads to and, in a folder, all that is below it. If chosen is not nil, it is
// asked for the only names to look at. They must follow their folders.
func (a Access) List(path machine.Path, chosen func() ([]transfer.Name, error)) (transfer.Listing, error) {
	root, err := a.find(path)
	l := lister{Access: a, Listing: transfer.Listing{Root: root.path, MissingDirs: root.missingDirs}}
	if err == nil {
		err = l.add(transfer.Top)
	}
	switch {
	case err != nil || len(l.Entries) == 0 || l.Entries[0].Kind != transfer.Folder:
	case chosen == nil:
		err = l.addAll()
	default:
		var names []transfer.Name
		if names, err = chosen(); err == nil {
			err = l.addChosen(names)
		}
	}
	return l.Listing, err
}

type lister struct {
	Access
	transfer.Listing
}

func (l *lister) add(name transfer.Name) error {
	path := name.In(l.Root)
	if l.profile.CheckRead(path) != nil {
		l.Hidden++
		return nil
	}
	entry, err := describeEntry(path)
	switch {
	case err != nil || entry.Kind == "":
		return err
	case len(l.Entries) == transfer.MaxEntries:
		return pathError("list", l.Root, transfer.ErrTooMany)
	}
	entry.Name = name
	l.Entries = append(l.Entries, entry)
	return nil
}

func (l *lister) addAll() error {
	for i := 0; i < len(l.Entries); i++ { //nolint:intrange // the list grows as it is walked
		folder := l.Entries[i]
		if folder.Kind != transfer.Folder {
			continue
		}
		children, err := readDir(folder.Name.In(l.Root), transfer.MaxEntries, func(child fs.DirEntry) bool { return !transfer.IsStaging(child.Name()) })
		if err != nil {
			return err
		}
		for _, child := range children {
			if err := l.add(folder.Name.Join(child.Name())); err != nil {
				return err
			}
		}
	}
	return nil
}

func (l *lister) addChosen(names []transfer.Name) error {
	folders := map[transfer.Name]bool{transfer.Top: true}
	for _, name := range names {
		if !name.Valid() {
			return pathError("list", l.Root, Misuse(fmt.Sprintf("the path %q leaves it", name)))
		} else if !folders[name.Dir()] {
			continue
		}
		if err := l.add(name); err != nil {
			return err
		}
		if last := l.Entries[len(l.Entries)-1]; last.Kind == transfer.Folder {
			folders[last.Name] = true
		}
	}
	return nil
}

// describeEntry returns an Entry without a name, and without a kind if nothing is at path.
func describeEntry(path machine.Path) (entry transfer.Entry, err error) {
	err = at("stat", path, func(dir int, name string) error {
		var stat unix.Stat_t
		if err := unix.Fstatat(dir, name, &stat, unix.AT_SYMLINK_NOFOLLOW); err != nil {
			return err
		}
		switch mode := fs.FileMode(stat.Mode).Perm(); stat.Mode & unix.S_IFMT {
		case unix.S_IFREG:
			entry = transfer.Entry{Kind: transfer.File, Mode: mode, Size: stat.Size, Stamp: stampOf(&stat)}
		case unix.S_IFDIR:
			entry = transfer.Entry{Kind: transfer.Folder, Mode: mode}
		case unix.S_IFLNK:
			target := make([]byte, unix.PathMax)
			n, err := unix.Readlinkat(dir, name, target)
			entry = transfer.Entry{Kind: transfer.Link, Target: transfer.Name(target[:max(n, 0)]), Stamp: stampOf(&stat)}
			return err
		default:
			entry.Kind = transfer.Special
		}
		return nil
	})
	if errors.Is(err, fs.ErrNotExist) {
		return transfer.Entry{}, nil
	}
	return entry, err
}

// stampOf leaves out the ctime of a file with several names, which changes when one of the others is replaced.
func stampOf(stat *unix.Stat_t) transfer.Stamp {
	changed := stat.Ctim.Nano()
	if stat.Nlink > 1 {
		changed = 0
	}
	return transfer.Stamp(fmt.Sprintf("%x-%x-%x-%x", stat.Ino, stat.Size, stat.Mtim.Nano(), changed))
}

// Send writes the content of a listing's files from offset on, and then the checksum of all of it.
// It fails for a file that is no longer as it was listed.
func (a Access) Send(w io.Writer, root machine.Path, entries []transfer.Entry, offset int64) error {
	out, sum, buffer := bufio.NewWriterSize(w, transferBuffer/4), transfer.Checksum(), make([]byte, transferBuffer)
	content := io.MultiWriter(sum, &skipper{out, offset})
	for _, entry := range entries {
		if entry.Kind != transfer.File {
			continue
		}
		path := entry.Name.In(root)
		if err := a.profile.CheckRead(path); err != nil {
			return err
		}
		if err := sendFile(content, path, entry, buffer); err != nil {
			return err
		}
	}
	_, _ = out.Write(sum.Sum(nil)) // Flush reports the error
	return out.Flush()
}

func sendFile(w io.Writer, path machine.Path, entry transfer.Entry, buffer []byte) error {
	file, _, err := openRegular(path, os.O_RDONLY)
	if err != nil {
		return err
	}
	defer file.Close()
	n, err := io.CopyBuffer(w, io.LimitReader(file, entry.Size), buffer)
	var stat unix.Stat_t
	if err = cmp.Or(err, unix.Fstat(int(file.Fd()), &stat)); err == nil && (n != entry.Size || stampOf(&stat) != entry.Stamp) {
		err = errChanging
	} else if extra, _ := file.Read(buffer[:1]); err == nil && extra > 0 {
		err = errors.New("it holds more than its size says, as the files of /proc do")
	}
	return pathError("copy", path, err)
}

// A skipper drops the first bytes that are written to it.
type skipper struct {
	w    io.Writer
	skip int64
}

func (s *skipper) Write(data []byte) (int, error) {
	skipped := int(min(max(s.skip, 0), int64(len(data))))
	s.skip -= int64(skipped)
	n, err := s.w.Write(data[skipped:])
	return skipped + n, err
}
