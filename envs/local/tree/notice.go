package tree

import (
	"crypto/rand"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"agent-sidecar/internal/machine"
)

const (
	noticeFormat = "1"
	// noticeLifetime is how long a withdrawn notice stays, for commands that it overlapped and that still run.
	noticeLifetime = time.Hour
)

// A notice tells other processes where an owner's commands run. It is a file with the format, the
// owner and the roots, between NULs. It is locked while they run, and then has the time of their end.
// That of a commit has no owner, and its files for roots.
type notice struct {
	path string
	text string
	file *os.File // nil once withdrawn
}

// announceLocked brings an owner's notice up to date. Without one, only the warning to others is lost.
func (x *Index) announceLocked(o *owner) {
	if !o.watched() || x.noticeDir == "" || x.closed.Load() {
		o.notice.withdraw()
		return
	}
	fields := []string{noticeFormat, o.name}
	for _, r := range o.roots {
		fields = append(fields, string(r.path))
	}
	if text := strings.Join(fields, "\x00"); o.notice == nil || o.notice.text != text {
		o.notice.withdraw()
		o.notice = &notice{path: filepath.Join(x.noticeDir, x.id+rand.Text()), text: text}
	}
	o.notice.post()
}

// announceCommit tells other processes that paths are being written, if they run a command there.
func (x *Index) announceCommit(paths []machine.Path) (done func()) {
	fields, began := []string{noticeFormat, ""}, time.Now()
	for _, path := range paths {
		fields = append(fields, string(path))
	}
	n := &notice{path: filepath.Join(x.noticeDir, x.id+rand.Text()), text: strings.Join(fields, "\x00")}
	postIfWatched := func() {
		if slices.ContainsFunc(x.noticedRoots("", began), func(root machine.Path) bool { return slices.ContainsFunc(paths, root.Contains) }) {
			n.post()
		}
	}
	postIfWatched()
	return func() {
		postIfWatched() // a command may have started meanwhile
		n.withdraw()
	}
}

func (n *notice) post() {
	if n.file != nil || os.MkdirAll(filepath.Dir(n.path), 0o700) != nil {
		return
	}
	file, err := os.OpenFile(n.path, os.O_WRONLY|os.O_CREATE, 0o600)
	if err != nil {
		return
	}
	n.file = file
	_ = unix.Flock(int(file.Fd()), unix.LOCK_EX) // others hold it for an instant only
	_, _ = file.WriteString(n.text)
}

func (n *notice) withdraw() {
	if n == nil || n.file == nil {
		return
	}
	now := time.Now()
	_ = os.Chtimes(n.path, now, now)
	_ = unix.Flock(int(n.file.Fd()), unix.LOCK_UN) // a child that is being forked shares the descriptor
	_ = n.file.Close()
	n.file = nil
}

// noticedRoots returns where other owners, of other indexes, have run commands since some time.
func (x *Index) noticedRoots(owner string, since time.Time) (roots []machine.Path) {
	entries, _ := os.ReadDir(x.noticeDir)
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), x.id) {
			continue
		}
		if fields := readNotice(filepath.Join(x.noticeDir, entry.Name()), since); len(fields) > 2 && fields[0] == noticeFormat && fields[1] != owner {
			for _, root := range fields[2:] {
				roots = append(roots, machine.Path(root))
			}
		}
	}
	return roots
}

// readNotice returns nothing for one that was withdrawn before since, and removes an old one.
func readNotice(path string, since time.Time) []string {
	file, err := os.Open(path)
	if err != nil {
		return nil
	}
	defer file.Close()
	if err := unix.Flock(int(file.Fd()), unix.LOCK_SH|unix.LOCK_NB); !errors.Is(err, unix.EWOULDBLOCK) {
		defer unix.Flock(int(file.Fd()), unix.LOCK_UN) //nolint:errcheck // closing does it too
		if info, err := file.Stat(); err != nil || info.ModTime().Before(since) {
			if err == nil && time.Since(info.ModTime()) > noticeLifetime {
				_ = os.Remove(path)
			}
			return nil
		}
	}
	text, _ := os.ReadFile(path)
	return strings.Split(string(text), "\x00")
}
