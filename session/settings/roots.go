package settings

import (
	"errors"
	"fmt"
	"os"
	"slices"

	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/sandbox"
	"agent-sidecar/internal/thread"
)

// Openings are the folders of one machine that the user has opened to a thread by approvals.
type Openings struct {
	// Roots join the workspace.
	Roots []machine.Path
	// GitDirs become writable, except for their config and hooks.
	GitDirs []machine.Path
}

// within drops what a selection's rules do not let a thread open.
func (o Openings) within(selection thread.Selection, mode sandbox.Mode) Openings {
	switch {
	case mode != sandbox.WorkspaceWrite:
		return Openings{}
	case ownerFixedRoots(selection):
		return Openings{GitDirs: slices.DeleteFunc(slices.Clone(o.GitDirs), func(dir machine.Path) bool {
			return !slices.ContainsFunc(selection.Config.WorkspaceRoots, func(root machine.Path) bool { return root.Contains(dir) })
		})}
	default:
		return o
	}
}

// ownerFixedRoots reports whether a machine's owner has listed its roots, which a thread cannot add to.
func ownerFixedRoots(selection thread.Selection) bool {
	return len(selection.Config.WorkspaceRoots) > 0
}

// extraRoots returns those that hold on a machine. An owner may have listed its roots since they were added.
func (v Version) extraRoots(selection thread.Selection) (roots []machine.Path) {
	for _, root := range v.Settings.ExtraRoots {
		if root.EnvironmentID == selection.EnvironmentID && !ownerFixedRoots(selection) {
			roots = append(roots, root.URI)
		}
	}
	return roots
}

// setExtraRoots checks only the new ones, so that a folder that has gone does not block a change.
func (v *Version) setExtraRoots(wanted *[]thread.FileRef) error {
	if wanted == nil {
		return nil
	}
	var roots []thread.FileRef
	for _, root := range *wanted {
		if !slices.Contains(v.Settings.ExtraRoots, root) {
			if root.EnvironmentID == thread.LocalID && root.URI != "" {
				root.URI = sandbox.FollowLinks(root.URI) // the sandbox follows no link that a command could change
			}
			if err := v.checkExtraRoot(root); err != nil {
				return fmt.Errorf("%s on %q cannot be added to the workspace: %w", root.URI, root.EnvironmentID, err)
			}
		}
		if !slices.Contains(roots, root) {
			roots = append(roots, root)
		}
	}
	v.Settings.ExtraRoots = roots
	return nil
}

func (v Version) checkExtraRoot(root thread.FileRef) error {
	selection, selected := Find(v.Settings.Environments, root.EnvironmentID)
	switch {
	case !selected:
		return errors.New("that machine is not selected")
	case ownerFixedRoots(selection):
		return errors.New("that machine has workspace_roots of its own")
	case root.URI == "" || root.URI == "/":
		return errors.New("name a folder below /")
	case root.EnvironmentID != thread.LocalID: // a change of settings waits for no machine
		return nil
	}
	home, _ := os.UserHomeDir()
	switch info, err := os.Stat(string(root.URI)); {
	case err != nil:
		return errors.Unwrap(err)
	case !info.IsDir():
		return errors.New("it is not a folder")
	case root.URI.Contains(sandbox.FollowLinks(machine.Path(home))):
		return errors.New("it holds your home folder")
	default:
		return nil
	}
}
