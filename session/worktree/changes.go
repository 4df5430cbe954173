package worktree

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"

	"agent-sidecar/internal/durable"
	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/patch"
	"agent-sidecar/internal/sandbox"
)

// A Reader reads whole files of this machine, as far as a sandbox profile lets it.
type Reader func(context.Context, []machine.Path) ([]machine.File, error)

// Changes is what a worktree has that its origin lacks.
type Changes struct {
	// Set brings it into the origin, and keeps what has changed there meanwhile.
	Set patch.Set
	// Conflicts are the files, from the top, whose changes cannot be merged.
	Conflicts []string
	// Repositories are the submodules and other repositories in it that may hold work. That is not compared or brought back.
	Repositories []string

	worktree *Worktree
	taken    map[string]*machine.Content // the worktree's version of each file in Set
}

// Changes compares the files that git does not ignore, committed or not.
func (w *Worktree) Changes(ctx context.Context, read Reader) (Changes, error) {
	c := Changes{worktree: w, taken: map[string]*machine.Content{}}
	names, bases, err := c.findChangedFiles(ctx)
	if err == nil {
		err = c.findUsedSubmodules(ctx)
	}
	if err != nil {
		return c, err
	}
	for _, name := range names {
		if slices.ContainsFunc(c.Repositories, func(inner string) bool { return strings.HasPrefix(name, inner+"/") }) {
			continue // it has taken the place of a submodule, which the origin still has
		}
		if err := c.add(ctx, read, name, bases[name]); err != nil {
			return c, fmt.Errorf("%s: %w", name, err)
		}
	}
	return c, nil
}

// findChangedFiles also returns git's mode of each in Base, which is empty for a new file.
func (c *Changes) findChangedFiles(ctx context.Context) (names []string, modes map[string]string, _ error) {
	w := c.worktree
	changed, err := w.store.git(ctx, w.Top, "diff", "--raw", "-z", "--no-renames", "--ignore-submodules=dirty", w.Base, "--")
	if err != nil {
		return nil, nil, err
	}
	added, err := w.store.git(ctx, w.Top, "ls-files", "-z", "--others", "--exclude-standard")
	modes = map[string]string{}
	for rest := fields(changed); len(rest) > 1; rest = rest[2:] {
		if beforeAndAfter := strings.Fields(strings.TrimPrefix(rest[0], ":"))[:2]; slices.Contains(beforeAndAfter, gitlinkMode) {
			c.Repositories = append(c.Repositories, rest[1])
		} else {
			names, modes[rest[1]] = append(names, rest[1]), strings.TrimPrefix(beforeAndAfter[0], "000000")
		}
	}
	for _, name := range fields(added) {
		if inner, isRepository := strings.CutSuffix(name, "/"); isRepository {
			c.Repositories = append(c.Repositories, inner)
		} else if _, listed := modes[name]; !listed {
			names = append(names, name)
		}
	}
	return names, modes, err
}

// gitlinkMode is git's mode of a submodule.
const gitlinkMode = "160000"

// findUsedSubmodules adds those whose folder is no longer empty. Git reports no file in one that is not checked out.
func (c *Changes) findUsedSubmodules(ctx context.Context) error {
	w := c.worktree
	index, err := w.store.git(ctx, w.Top, "ls-files", "-z", "--stage")
	for _, entry := range fields(index) {
		if _, name, _ := strings.Cut(entry, "\t"); strings.HasPrefix(entry, gitlinkMode) {
			if files, _ := os.ReadDir(string(w.Top.Resolve(name))); len(files) > 0 { // the diff has one that is gone
				c.Repositories = append(c.Repositories, name)
			}
		}
	}
	c.Repositories = slices.Compact(slices.Sorted(slices.Values(c.Repositories)))
	return err
}

// LeftBehind says what Set cannot bring back, if anything.
func (c Changes) LeftBehind() string {
	if len(c.Repositories) == 0 {
		return ""
	}
	return fmt.Sprintf("a submodule or a repository of its own, whose work you have to move yourself: %.2000s", strings.Join(c.Repositories, ", "))
}

// contentOf takes a folder for no file, since the files in it are compared one by one.
func contentOf(file machine.File) (*machine.Content, error) {
	if file.Kind == machine.Directory && file.Link == nil {
		return nil, nil
	}
	return file.Content()
}

func (c *Changes) add(ctx context.Context, read Reader, name, baseMode string) error {
	w := c.worktree
	target := w.Origin.Resolve(name)
	files, err := read(ctx, []machine.Path{target, sandbox.FollowLinks(w.Top).Resolve(name)})
	if err != nil {
		return err
	}
	ours, oursErr := contentOf(files[0])
	theirs, theirsErr := contentOf(files[1])
	base, baseErr := w.baseOf(ctx, name, baseMode)
	if err := errors.Join(oursErr, theirsErr, baseErr); err != nil {
		return err
	}
	if ours != nil && theirs == nil && files[1].Kind == machine.Directory || theirs != nil && ours == nil && files[0].Kind == machine.Directory {
		return fmt.Errorf("it is a file on one side and a folder on the other; move %s away first", target)
	}
	base, theirs = withLineEndsOf(ours, base, theirs)
	merged, clean := merge(base, ours, theirs)
	if earlier, err := os.ReadFile(w.appliedFile(name)); !clean && err == nil { // it has been brought back before
		merged, clean = merge(&machine.Content{Data: earlier, Mode: modeOf(ours)}, ours, theirs)
	}
	switch {
	case !clean:
		c.Conflicts = append(c.Conflicts, name)
	case !same(merged, ours):
		edit := patch.Edit{Before: ours, After: merged, NewDirs: files[0].MissingDirs}
		if ours != nil {
			edit.OldPath = target
		}
		if merged != nil {
			edit.NewPath = target
		}
		c.Set, c.taken[name] = append(c.Set, edit), theirs
	}
	return nil
}

// baseOf returns a file as it was checked out.
func (w *Worktree) baseOf(ctx context.Context, name, mode string) (*machine.Content, error) {
	if mode == "" {
		return nil, nil
	}
	data, err := w.store.git(ctx, w.Top, "cat-file", "--filters", w.Base+":"+name)
	base := &machine.Content{Data: []byte(data), Link: mode == "120000", Mode: 0o644}
	if mode == "100755" {
		base.Mode = 0o755
	}
	return base, err
}

// withLineEndsOf converts base and theirs if ours has the other line ends. Git's eol and autocrlf
// settings let a user's file differ so from a fresh checkout, and that is no change of theirs.
func withLineEndsOf(ours, base, theirs *machine.Content) (_, _ *machine.Content) {
	crlf, lf := []byte("\r\n"), []byte("\n")
	hasCRLF := func(c *machine.Content) bool { return bytes.Contains(c.Data, crlf) }
	if ours == nil || base == nil || !bytes.Contains(ours.Data, lf) || hasCRLF(ours) == hasCRLF(base) ||
		theirs != nil && (theirs.Link || hasCRLF(theirs) != hasCRLF(base)) || patch.Binary(ours.Data, base.Data, patch.DataOf(theirs)) ||
		bytes.IndexByte(ours.Data, 0) >= 0 { // UTF-16 has other bytes for a line end
		return base, theirs
	}
	convert := func(c *machine.Content) *machine.Content {
		if c == nil {
			return nil
		}
		converted := *c
		if converted.Data = bytes.ReplaceAll(c.Data, crlf, lf); hasCRLF(ours) {
			converted.Data = bytes.ReplaceAll(converted.Data, lf, crlf)
		}
		return &converted
	}
	return convert(base), convert(theirs)
}

func modeOf(c *machine.Content) fs.FileMode {
	if c == nil {
		return 0
	}
	return c.Mode
}

// Git knows of a mode only whether the file can be run.
func runs(c *machine.Content) bool { return c != nil && !c.Link && c.Mode&0o100 != 0 }

func same(a, b *machine.Content) bool { return a.Sum() == b.Sum() && runs(a) == runs(b) }

func merge(base, ours, theirs *machine.Content) (merged *machine.Content, clean bool) {
	switch {
	case same(ours, theirs), same(base, theirs):
		return ours, true
	case ours == nil || theirs == nil || ours.Link || theirs.Link:
		return theirs, same(base, ours)
	case base == nil || base.Link:
		return nil, false
	}
	merged = &machine.Content{Data: theirs.Data, Mode: ours.Mode}
	if runs(theirs) != runs(base) {
		merged.Mode = theirs.Mode
	}
	switch clean = true; {
	case theirs.Sum() == base.Sum():
		merged.Data = ours.Data
	case ours.Sum() != base.Sum():
		merged.Data, clean = patch.Merge(base.Data, ours.Data, theirs.Data)
	}
	return merged, clean
}

func (w *Worktree) appliedFile(name string) string {
	return string(w.records().Resolve(fmt.Sprintf("applied-%x", sha256.Sum256([]byte(name)))))
}

// Applied notes that Set has been made, so that later changes of the same lines are no conflict.
func (c Changes) Applied() (err error) {
	for name, content := range c.taken {
		if content != nil && !content.Link {
			err = errors.Join(err, durable.WriteCache(c.worktree.appliedFile(name), content.Data))
		}
	}
	return err
}

// Unmerged describes the work that only the worktree has. It is empty if there is none. It trusts no
// record of what was brought back, since the user may have undone that.
func (w *Worktree) Unmerged(ctx context.Context, read Reader) (string, error) {
	changes, err := w.Changes(ctx, read)
	if err != nil {
		return "", err
	}
	for _, edit := range changes.Set {
		changes.Conflicts = append(changes.Conflicts, edit.Path().RelativeTo(w.Origin))
	}
	if n := len(changes.Conflicts); n > 0 {
		return fmt.Sprintf("changes that were not brought back, in %d of its files, such as %q", n, changes.Conflicts[0]), nil
	} else if left := changes.LeftBehind(); left != "" {
		return left, nil
	}
	commits, err := w.store.git(ctx, w.Top, "rev-list", "--max-count=1", "HEAD", "--not", w.Base, "--branches", "--tags", "--remotes")
	if err != nil || commits != "" {
		return "commits that are on no branch", err
	}
	modules, err := w.store.git(ctx, w.Top, "rev-parse", "--git-path", "modules")
	if err != nil || isFolder(w.Top.Resolve(strings.TrimSuffix(modules, "\n"))) {
		return "submodules, whose work is not compared", err
	}
	return "", nil
}
