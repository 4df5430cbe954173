package replica

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json"
	"golang.org/x/sys/unix"

	"agent-sidecar/internal/machine"
)

// newFolders is the part of the staging folder in which files have their real names.
const newFolders = "new/"

// A stagedFile has arrived. Unless it is a removal, it waits in the staging folder.
type stagedFile struct {
	machine.PushedFile
	stagedAs machine.Name
	// newFolder is set if the mirror lacks that folder above the file. One rename can then place all that is in it.
	newFolder machine.Name
	outcome   machine.PushException
}

func (r *receiver) stageAll(in *bufio.Reader) (files []*stagedFile, _ error) {
	isPrivate := private(r.root, r.push.Hidden)
	for {
		header, err := in.ReadSlice('\n')
		if errors.Is(err, io.EOF) && len(header) == 0 {
			return files, nil
		} else if err != nil {
			return nil, err
		}
		file := &stagedFile{stagedAs: machine.Name(strconv.Itoa(len(files)))}
		if err := json.Unmarshal(header, &file.PushedFile); err != nil {
			return nil, err
		}
		files = append(files, file)
		if isPrivate(file.Name) {
			file.outcome.Failure = "that name is hidden or reserved there"
			_, err = io.CopyN(io.Discard, in, file.Size)
		} else if file.After.Exists() {
			err = r.stage(file, io.LimitReader(in, file.Size))
		}
		if err != nil {
			return nil, fmt.Errorf("writing %s: %w", file.Name.In(r.root), err)
		}
	}
}

func (r *receiver) stage(file *stagedFile, content io.Reader) (err error) {
	if r.staging == nil {
		if r.staging, err = newStaging(r.root, r.open[0]); err != nil {
			return err
		}
	}
	link := file.After.Sum.IsLink()
	fill := func(w io.Writer) error {
		arrived, size, err := copyHashing(w, content, link, file.Mode, r.buffer)
		if err == nil && size != file.Size {
			return io.ErrUnexpectedEOF
		}
		if arrived != file.After {
			file.After, file.outcome.Arrived = arrived, arrived
		}
		return err
	}
	if link {
		var target strings.Builder
		if err := fill(&target); err != nil {
			return err
		}
		return r.reserve(file, func(dir int, base string) error { return unix.Symlinkat(target.String(), dir, base) })
	}
	var staged descriptor
	err = r.reserve(file, func(dir int, base string) (err error) {
		staged, err = create(dir, base, uint32(file.Mode.Perm()))
		return err
	})
	if err != nil {
		return err
	}
	return cmp.Or(fill(staged), staged.finish(r.push.Flush))
}

// reserve makes a file in the staging folder: under its real name if its folder is new, and else under its number.
// A name that this disk does not take gets a number too, so that it fails alone when it is placed.
func (r *receiver) reserve(file *stagedFile, makeFile func(dir int, base string) error) error {
	makeAt := func(name machine.Name) error {
		base, err := r.staging.enter(name, r.staging.makeMissing)
		if err != nil {
			return err
		}
		return makeFile(r.staging.current().fd, base)
	}
	if missing := r.missingAbove(file.Name); missing != "" && makeAt(newFolders+file.Name) == nil {
		file.stagedAs, file.newFolder = newFolders+file.Name, missing
		return nil
	}
	return makeAt(file.stagedAs)
}

// missingAbove returns the topmost folder above a name that the mirror lacks, or nothing.
func (r *receiver) missingAbove(name machine.Name) machine.Name {
	if strings.HasPrefix(string(name), string(r.lastMissing)+"/") {
		return r.lastMissing
	}
	r.lastMissing = ""
	_, _ = r.enter(name, func(part string, cause error) error {
		if errors.Is(cause, unix.ENOENT) {
			r.lastMissing = r.nameOf(part)
		}
		return cause
	})
	return r.lastMissing
}
