package review

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"agent-sidecar/internal/durable"
	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/patch"
)

const (
	// A version of at least minDelta bytes may be stored as its difference from an
	// earlier one. At most maxDepth of these build on each other, to keep reading quick.
	minDelta    = 32 << 10
	maxDepth    = 64
	deltaSuffix = ".delta"
)

var errExpired = errors.New("its checkpoint was among the oldest, and has been removed to stay within undo_budget_mb")

// versions is a folder that has each version of a file once. SUM holds it whole.
// SUM.delta holds a line with the sum of its base and its depth, and then a patch.Delta.
type versions struct {
	dir string
	// added counts the bytes stored since the last Trim.
	added atomic.Int64
}

func (v *versions) path(sum machine.Sum) string { return filepath.Join(v.dir, string(sum)) }

// lock keeps those who add versions and those who remove them apart, also in other processes.
func (v *versions) lock() (unlock func(), _ error) {
	if err := durable.MkdirAll(v.dir); err != nil {
		return nil, err
	}
	return lockFolder(v.dir, unix.LOCK_EX)
}

func lockFolder(path string, how int) (unlock func(), _ error) {
	dir, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	for err = unix.EINTR; errors.Is(err, unix.EINTR); {
		err = unix.Flock(int(dir.Fd()), how)
	}
	if errors.Is(err, unix.EWOULDBLOCK) { // any other error is of a disk that cannot lock a folder
		return nil, errors.Join(err, dir.Close())
	}
	return func() {
		_ = unix.Flock(int(dir.Fd()), unix.LOCK_UN) // a child that is being started may hold a copy
		_ = dir.Close()
	}, nil
}

// keepAll stores both sides of each edit. earlier names a version that a file may resemble.
func (v *versions) keepAll(set patch.Set, edits []storedEdit, earlier func(machine.Path) machine.Sum) error {
	small := map[string][]byte{}
	var err error
	keep := func(sum machine.Sum, content *machine.Content, base func() (machine.Sum, *machine.Content)) {
		switch {
		case content == nil || err != nil || v.has(sum, len(content.Data)):
		case len(content.Data) < minDelta:
			small[string(sum)] = content.Data
		default: // one by one, so that a delta is never on the disk before its base
			baseSum, like := base()
			err = v.keepLarge(sum, content.Data, baseSum, patch.DataOf(like))
		}
	}
	for i, e := range set {
		keep(edits[i].Before, e.Before, func() (machine.Sum, *machine.Content) {
			sum := earlier(e.OldPath)
			content, _ := v.read(sum, 0) // without it, the version is stored whole
			return sum, content
		})
		keep(edits[i].After, e.After, func() (machine.Sum, *machine.Content) { return edits[i].Before, e.Before })
	}
	for _, data := range small {
		v.added.Add(onDisk(int64(len(data))))
	}
	return cmp.Or(err, durable.WriteFiles(v.dir, small))
}

func (v *versions) has(sum machine.Sum, size int) bool {
	if info, err := os.Stat(v.path(sum)); err == nil {
		return info.Size() == int64(size)
	}
	for range maxDepth {
		if sum, _ = v.base(sum); sum == "" {
			return false
		}
		if _, err := os.Stat(v.path(sum)); err == nil {
			return true
		}
	}
	return false
}

func (v *versions) keepLarge(sum machine.Sum, data []byte, baseSum machine.Sum, base []byte) error {
	_, damaged := os.Stat(v.path(sum))
	if _, depth := v.base(baseSum); damaged != nil && len(base) >= minDelta && depth < maxDepth {
		if delta, worthIt := patch.Delta(base, data); worthIt {
			return v.write(v.path(sum)+deltaSuffix, append(fmt.Appendf(nil, "%s %d\n", baseSum, depth+1), delta...))
		}
	}
	return v.write(v.path(sum), data)
}

func (v *versions) write(path string, data []byte) error {
	v.added.Add(onDisk(int64(len(data))))
	return durable.WriteFile(path, data)
}

// base returns what a version is a delta of, and how many deltas it takes. Both are zero for a whole one.
func (v *versions) base(sum machine.Sum) (base machine.Sum, depth int) {
	file, err := os.Open(v.path(sum) + deltaSuffix)
	if err != nil {
		return "", 0
	}
	defer file.Close()
	_, _ = fmt.Fscanln(bufio.NewReader(file), &base, &depth) // read finds any damage
	return base, depth
}

func (v *versions) read(sum machine.Sum, mode fs.FileMode) (*machine.Content, error) {
	if sum == "" {
		return nil, nil
	}
	data, err := v.assemble(sum, maxDepth)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, errExpired
	} else if err != nil {
		return nil, err
	}
	content := &machine.Content{Data: data, Link: sum.IsLink()}
	if content.Sum() != sum {
		return nil, v.damaged(sum)
	}
	if !content.Link {
		content.Mode = mode
	}
	return content, nil
}

func (v *versions) assemble(sum machine.Sum, depthLeft int) ([]byte, error) {
	data, err := os.ReadFile(v.path(sum))
	if !errors.Is(err, fs.ErrNotExist) {
		return data, err
	}
	if data, err = os.ReadFile(v.path(sum) + deltaSuffix); err != nil {
		return nil, err
	}
	head, delta, _ := bytes.Cut(data, []byte("\n"))
	baseSum, _, ok := strings.Cut(string(head), " ")
	if !ok || depthLeft == 0 {
		return nil, v.damaged(sum)
	}
	base, err := v.assemble(machine.Sum(baseSum), depthLeft-1)
	if err != nil {
		return nil, err
	}
	if data, ok = patch.ApplyDelta(base, delta); !ok {
		return nil, v.damaged(sum)
	}
	return data, nil
}

func (v *versions) damaged(sum machine.Sum) error { return fmt.Errorf("%s is damaged", v.path(sum)) }
