package patch

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"

	"agent-sidecar/internal/machine"
)

// A Request is something that a model wants done to files: a *Patch or a Replacement.
type Request interface {
	// Paths returns the files to read, in full, for Plan.
	Paths(cwd machine.Path) []machine.Path
	// Plan works out every edit, or fails with a message for the model.
	Plan(cwd machine.Path, files []machine.File) (Set, error)
}

// Paths implements Request.
func (p *Patch) Paths(cwd machine.Path) (paths []machine.Path) {
	for _, op := range p.operations {
		paths = append(paths, cwd.Resolve(op.path))
		if op.moveTo != "" {
			paths = append(paths, cwd.Resolve(op.moveTo))
		}
	}
	slices.Sort(paths)
	return slices.Compact(paths)
}

// Plan implements Request. Each operation sees the effect of those before it.
func (p *Patch) Plan(cwd machine.Path, files []machine.File) (Set, error) {
	d := newDraft(cwd, files)
	for _, op := range p.operations {
		var err error
		switch op.marker {
		case addMarker:
			err = d.add(op.path, op.data)
		case deleteMarker:
			err = d.remove(op.path)
		case updateMarker:
			if len(op.chunks) > 0 {
				err = d.update(op.path, func(data []byte) ([]byte, []string, error) {
					return applyChunks(data, op.chunks, !strings.HasSuffix(op.path, ".txt")) // plain text has no blocks
				})
			}
			if err == nil && op.moveTo != "" {
				err = d.move(op.path, op.moveTo)
			}
		}
		if err != nil {
			return nil, fmt.Errorf("%s: %w", op.path, err)
		}
	}
	return d.set(), nil
}

// A draft is the files as the operations so far have left them.
type draft struct {
	cwd     machine.Path
	read    map[machine.Path]machine.File // by the path that was asked for
	edits   []*Edit
	at      map[machine.Path]*Edit // by resolved path; nil where a file has gone
	removed map[machine.Path]*Edit

	hardLinked map[machine.Path]bool // by resolved path
}

func newDraft(cwd machine.Path, files []machine.File) *draft {
	d := &draft{
		cwd: cwd, read: map[machine.Path]machine.File{}, at: map[machine.Path]*Edit{},
		removed: map[machine.Path]*Edit{}, hardLinked: map[machine.Path]bool{},
	}
	for _, file := range files {
		d.read[file.Path] = file
		d.hardLinked[file.Resolved] = file.HardLinked && !file.Unsaved
	}
	return d
}

// A MissingError says that an operation needs a file which does not exist.
type MissingError struct{ Path machine.Path }

func (MissingError) Error() string { return "there is no such file" }

var errExists = errors.New("it exists already; update it, or delete it first in the same patch")

// open returns the resolved path of a name, which may be that of a link, and what is there now.
func (d *draft) open(name string) (machine.Path, *Edit, error) {
	file := d.read[d.cwd.Resolve(name)]
	if file.AliasOf != "" {
		return d.openAlias(file)
	}
	return d.openFile(file)
}

// openAlias opens another spelling of a name, which is free once the file has left the name that it had.
func (d *draft) openAlias(file machine.File) (machine.Path, *Edit, error) {
	alias := file.AliasOf.Dir().Resolve(file.Path.Base())
	if edit, known := d.at[file.AliasOf]; known && edit == nil {
		return alias, d.at[alias], nil
	}
	if file.Link == nil {
		file.Resolved = file.AliasOf
	} else {
		file.Link = &machine.Link{At: file.AliasOf, Target: file.Link.Target}
	}
	return d.openFile(file)
}

func (d *draft) openFile(file machine.File) (machine.Path, *Edit, error) {
	if file.Link == nil {
		edit, err := d.target(file)
		return file.Resolved, edit, err
	}
	return file.Link.At, d.track(file.Link.At, &machine.Content{Data: []byte(file.Link.Target), Link: true}), nil
}

// target returns what is now at the end of a file's links.
func (d *draft) target(file machine.File) (*Edit, error) {
	switch {
	case file.Err != nil:
		return nil, file.Err
	case file.Kind == machine.Missing:
		return d.at[file.Resolved], nil
	case file.Kind == machine.Directory:
		return nil, errors.New("it is a folder")
	case file.Kind != machine.Regular:
		return nil, errors.New("it is not a regular file")
	case file.Size > int64(len(file.Data)):
		return nil, machine.ErrTooLarge
	}
	return d.track(file.Resolved, &machine.Content{Data: file.Data, Mode: file.Mode}), nil
}

func (d *draft) track(path machine.Path, content *machine.Content) *Edit {
	if _, known := d.at[path]; !known {
		d.at[path] = &Edit{OldPath: path, NewPath: path, Before: content, After: content}
		d.edits = append(d.edits, d.at[path])
	}
	return d.at[path]
}

func (d *draft) add(name string, data []byte) error {
	path, edit, err := d.open(name)
	switch {
	case err != nil:
		return err
	case edit != nil:
		return errExists
	case tooManyLines(data):
		return errTooManyLines
	}
	if edit = d.removed[path]; edit != nil { // it is that file, rewritten
		data = inStyleOf(DataOf(edit.Before), data)
	} else {
		edit = &Edit{NewDirs: d.read[d.cwd.Resolve(name)].MissingDirs}
		d.edits = append(d.edits, edit)
	}
	delete(d.removed, path)
	edit.NewPath, edit.After, d.at[path] = path, &machine.Content{Data: data}, edit
	return nil
}

// take lifts the file or link that has a name out of its place.
func (d *draft) take(name string) (*Edit, error) {
	path, edit, err := d.open(name)
	switch {
	case err != nil:
		return nil, err
	case edit == nil:
		return nil, MissingError{d.cwd.Resolve(name)}
	case edit.After.Link && len(edit.After.Data) == 0:
		return nil, errors.New("it is a symbolic link, which this machine's executor could not put back; use a command")
	}
	d.at[path] = nil
	return edit, nil
}

func (d *draft) remove(name string) error {
	edit, err := d.take(name)
	if err != nil {
		return err
	} else if tooManyLines(DataOf(edit.Before)) { // its removal is shown line by line
		return errTooManyLines
	}
	d.removed[edit.NewPath] = edit
	edit.NewPath, edit.After = "", nil
	return nil
}

func (d *draft) move(from, to string) error {
	edit, err := d.take(from)
	if err != nil {
		return err
	}
	path, occupant, err := d.open(to)
	switch {
	case err != nil:
	case occupant != nil && path.Dir() != edit.NewPath.Dir() && strings.EqualFold(string(path), string(edit.NewPath)):
		err = errors.New("it exists already. If this disk ignores case, rename the folder with a command")
	case occupant != nil:
		err = errors.New("it exists already; choose another name, or delete it first in the same patch")
	case edit.After.Link && edit.After.Data[0] != '/' && path.Dir() != edit.NewPath.Dir():
		err = errors.New("this relative symbolic link would lead elsewhere from there")
	}
	if err != nil {
		return fmt.Errorf("cannot move it to %s: %w", to, err)
	}
	edit.NewPath, edit.NewDirs, d.at[path] = path, d.read[d.cwd.Resolve(to)].MissingDirs, edit
	return nil
}

// update writes through links.
func (d *draft) update(name string, change func([]byte) (data []byte, notes []string, err error)) error {
	_, edit, err := d.open(name)
	if file := d.read[d.cwd.Resolve(name)]; edit != nil && edit.After.Link && file.Link != nil && edit.OldPath == file.Link.At {
		edit, err = d.target(file)
	}
	switch {
	case err != nil:
		return err
	case edit == nil:
		return MissingError{d.cwd.Resolve(name)}
	case edit.After.Link:
		return errors.New("this patch has moved a symbolic link there; update the file that it leads to")
	}
	data, notes, err := change(edit.After.Data)
	switch {
	case err != nil:
		return err
	case len(data) > machine.MaxFileSize:
		return machine.ErrTooLarge
	case tooManyLines(data):
		return errTooManyLines
	}
	edit.After, edit.Notes = &machine.Content{Data: data, Mode: edit.After.Mode}, append(edit.Notes, notes...)
	return nil
}

func (d *draft) set() (set Set) {
	for _, e := range d.edits {
		rewritten := e.Before != nil && e.After != nil && (e.Before.Link != e.After.Link || !bytes.Equal(e.Before.Data, e.After.Data))
		if rewritten && d.hardLinked[e.OldPath] {
			e.Notes = slices.Insert(e.Notes, 0, "it had hard links. It is now a file of its own, and they keep the old text")
		}
		if rewritten || e.OldPath != e.NewPath {
			set = append(set, *e)
		}
	}
	return set
}
