package replica

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"agent-sidecar/internal/durable"
	"agent-sidecar/internal/machine"
)

// placeAll gives the staged files their names. One that cannot have it does not hold up the others.
func (r *receiver) placeAll(files []*stagedFile) error {
	placed := map[machine.Name]bool{} // by the new folders that have been tried
	for _, file := range files {
		if _, tried := placed[file.newFolder]; !tried && file.newFolder != "" {
			placed[file.newFolder] = r.placeFolder(file.newFolder) == nil
		}
		var err error
		switch {
		case file.outcome.Failure != "":
		case placed[file.newFolder]:
			file.noteAbsent()
			err = r.confirm(file)
		case file.After.Exists():
			err = r.place(file)
		default:
			err = r.remove(file)
		}
		if durable.DiskFull(err) {
			return fmt.Errorf("writing %s: %w", file.Name.In(r.root), err)
		} else if err != nil {
			file.outcome.Failure, file.outcome.Outdated = strings.ToValidUTF8(err.Error(), ""), !isUnfitName(err)
		}
	}
	return nil
}

func isUnfitName(err error) bool {
	return slices.ContainsFunc([]error{errSpelling, unix.ENAMETOOLONG, unix.EILSEQ, unix.EINVAL}, func(cause error) bool { return errors.Is(err, cause) })
}

// placeFolder fails if something has taken the name meanwhile. Its files are then placed one by one.
func (r *receiver) placeFolder(name machine.Name) error {
	base, err := r.enter(name, r.makeMissing)
	if err != nil {
		return err
	}
	if _, err := r.stat(base); !errors.Is(err, unix.ENOENT) {
		return cmp.Or(err, fs.ErrExist)
	}
	return r.moveIn(newFolders+name, base)
}

// confirm looks for a file that was placed with its folder. Another program may have
// taken it from the staging, and then its absence must not come back as a deletion.
func (r *receiver) confirm(file *stagedFile) error {
	base, err := r.enter(file.Name, nil)
	if err == nil {
		_, err = r.stat(base)
	}
	return err
}

// moveIn gives what is staged a name in the current folder.
func (r *receiver) moveIn(staged machine.Name, base string) error {
	stagedBase, err := r.staging.enter(staged, nil)
	if err != nil {
		return err
	}
	return unix.Renameat(r.staging.current().fd, stagedBase, r.current().fd, base)
}

// noteAbsent notes that the mirror did not have the file.
func (f *stagedFile) noteAbsent() {
	f.outcome.Revived = !slices.Contains(f.Replaces, machine.Revision{})
}

func (r *receiver) place(file *stagedFile) error {
	base, err := r.enter(file.Name, func(part string, cause error) error {
		if isNoFolder(cause) {
			if err := r.moveAside(file, part); err != nil {
				return err
			}
		}
		return r.makeMissing(part, cause)
	})
	if err != nil {
		return err
	}
	found, err := r.read(base)
	if errors.Is(err, errNotAFile) {
		if err := r.removeEmptyFolders(file.Name); err != nil {
			return err
		}
		found, err = r.read(base)
	}
	switch {
	case errors.Is(err, unix.ENOENT):
		file.noteAbsent()
	case err != nil && !errors.Is(err, errNotAFile):
		return err
	case found.Revision == file.After:
		return nil
	case err != nil || found.Sum != file.After.Sum && !r.mayLose(file, found.Revision):
		if err := r.moveAside(file, base); err != nil {
			return err
		}
	}
	return r.moveIn(file.stagedAs, base)
}

func (r *receiver) mayLose(file *stagedFile, found machine.Revision) bool {
	return slices.ContainsFunc(file.Replaces, func(old machine.Revision) bool { return old == found || r.modeless && old.Sum == found.Sum })
}

// moveAside gives a name in the current folder another that is free.
func (r *receiver) moveAside(file *stagedFile, base string) error {
	aside := base + r.push.Aside
	for n := 2; ; n++ {
		if _, err := r.stat(aside); errors.Is(err, unix.ENOENT) {
			break
		} else if err != nil && !errors.Is(err, errSpelling) {
			return err
		}
		aside = base + r.push.Aside + "-" + strconv.Itoa(n)
	}
	if err := unix.Renameat(r.current().fd, base, r.current().fd, aside); err != nil {
		return err
	}
	file.outcome.MovedAside = r.nameOf(aside)
	return nil
}

// remove takes along the folders that the file leaves empty.
func (r *receiver) remove(file *stagedFile) error {
	base, err := r.enter(file.Name, nil)
	var found machine.SurveyedFile
	if err == nil {
		found, err = r.read(base)
	}
	switch {
	case isAbsent(err):
		return nil
	case err != nil:
		return err
	case !r.mayLose(file, found.Revision):
		file.outcome.Kept = true
		return nil
	}
	if err := unix.Unlinkat(r.current().fd, base, 0); err != nil {
		return err
	}
	for depth := len(r.open) - 1; depth > 0 && unix.Unlinkat(r.open[depth-1].fd, r.open[depth].name, unix.AT_REMOVEDIR) == nil; depth-- {
		r.leave(depth)
	}
	return nil
}
