package sandbox

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"agent-sidecar/internal/machine"
)

// ErrDenied is in the chain of every refusal by a Profile.
var ErrDenied = errors.New("denied by the sandbox")

const gitName = ".git"

// CheckRead reports why a path, whose links have been followed, may not be read.
func (p *Profile) CheckRead(resolved machine.Path) error {
	switch {
	case p == nil:
		return nil
	case slices.ContainsFunc(p.DenyRead, func(glob string) bool { return globCovers(glob, resolved) }):
		return denied(resolved, "is hidden by deny_read")
	case p.isReserved(resolved) && !p.isPublished(resolved):
		return denied(resolved, "belongs to agent-sidecar itself")
	default:
		return nil
	}
}

// CheckWrite reports why a path, whose links have been followed, may not be
// created, changed or removed.
func (p *Profile) CheckWrite(resolved machine.Path) error {
	if err := p.CheckRead(resolved); err != nil || p == nil {
		return err
	}
	root := deepest(p.Writable, resolved)
	switch {
	case p.isReserved(resolved):
		return denied(resolved, "belongs to agent-sidecar itself")
	case root == "":
		return denied(resolved, "is outside the writable folders")
	case len(deepest(p.ReadOnly, resolved)) > len(root), insideGit(resolved.RelativeTo(root)):
		return denied(resolved, "is protected from writing")
	default:
		return nil
	}
}

// CheckWriteTree is CheckWrite for moving or removing a whole folder: it also
// refuses one that may hold something protected.
func (p *Profile) CheckWriteTree(resolved machine.Path) error {
	if err := p.CheckWrite(resolved); err != nil || p == nil {
		return err
	}
	holdsSecret := func(glob string) bool {
		fixed, pattern := splitGlob(glob)
		return resolved.Contains(fixed) || pattern != "" && fixed.Contains(resolved)
	}
	if slices.ContainsFunc(p.ReadOnly, resolved.Contains) ||
		slices.ContainsFunc(p.reserved, resolved.Contains) ||
		slices.ContainsFunc(p.DenyRead, holdsSecret) {
		return denied(resolved, "holds protected files")
	}
	return nil
}

func denied(path machine.Path, why string) error {
	return fmt.Errorf("%w: %s %s", ErrDenied, path, why)
}

// deepest returns the longest of dirs that contains path, if any does.
func deepest(dirs []machine.Path, path machine.Path) (found machine.Path) {
	for _, dir := range dirs {
		if len(dir) > len(found) && dir.Contains(path) {
			found = dir
		}
	}
	return found
}

// insideGit ignores case, as the usual file system of macOS does.
func insideGit(relative string) bool {
	for name := range strings.SplitSeq(relative, "/") {
		if strings.EqualFold(name, gitName) {
			return true
		}
	}
	return false
}
