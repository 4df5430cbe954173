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

// ErrUnavailable means that this machine cannot enforce a Profile.
var ErrUnavailable = errors.New("no sandbox is available")

const gitName = ".git"

// CheckRead reports why a path, whose links have been followed, may not be read.
func (p Profile) CheckRead(resolved machine.Path) error {
	switch {
	case p.disabled:
		return nil
	case slices.ContainsFunc(p.DenyRead, func(glob string) bool { return globHides(glob, resolved) }):
		return denied(resolved, "is hidden by deny_read")
	case p.isReserved(resolved) && !p.isPublished(resolved):
		return denied(resolved, "belongs to agent-sidecar itself")
	case p.isCredential(resolved):
		return denied(resolved, "is in a credential store that allow_read does not open")
	default:
		return nil
	}
}

// CheckWrite reports why a path, whose links have been followed, may not be
// created, changed or removed.
func (p Profile) CheckWrite(resolved machine.Path) error {
	if err := p.checkFolders(resolved); err != nil || p.disabled {
		return err
	}
	root := deepest(p.Writable, resolved)
	if InsideGit(resolved.RelativeTo(root)) {
		return denied(resolved, "is protected from writing")
	}
	switch p.MakerOf(resolved) {
	case ByUser:
		return fmt.Errorf("%w: %s is among the temporary files of your own programs, which may run it", ErrTrigger, resolved)
	case ForUser:
		return p.notInTemp(resolved, "is where the user's programs look for code and settings")
	default:
		return p.checkTrigger(root, resolved)
	}
}

// checkFolders is CheckWrite by the profile's own lists, whatever kind of file is at the path.
func (p Profile) checkFolders(resolved machine.Path) error {
	if err := p.CheckRead(resolved); err != nil || p.disabled {
		return err
	}
	root := deepest(p.Writable, resolved)
	switch {
	case p.isReserved(resolved):
		return denied(resolved, "belongs to agent-sidecar itself")
	case root == "":
		return denied(resolved, "is outside the writable folders")
	case len(fold(deepestFolded(p.ReadOnly, resolved))) > len(fold(root)):
		return denied(resolved, "is protected from writing")
	default:
		return nil
	}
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

// InsideGit reports whether a relative path leads through .git, however that is spelled.
func InsideGit(relative string) bool {
	return slices.Contains(strings.Split(fold(relative), "/"), gitName)
}
