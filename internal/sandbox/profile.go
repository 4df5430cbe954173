// Package sandbox describes what a command may touch, and checks paths against that.
//
// The sidecar builds a [Profile] with [New] and sends it to the machine that
// does the work. There, [Profile.Resolve] adds what only that machine knows,
// and [Profile.Layout] turns the result into rules that a back end can enforce.
package sandbox

import (
	"fmt"
	"slices"

	"agent-sidecar/internal/machine"
)

// Mode is the user's name for a kind of permission profile.
type Mode string

// The modes, from strictest to loosest.
const (
	ReadOnly       Mode = "read-only"
	WorkspaceWrite Mode = "workspace-write"
	FullAccess     Mode = "danger-full-access"
)

// Validate reports a Mode that is none of the three.
func (m Mode) Validate() error {
	if m != ReadOnly && m != WorkspaceWrite && m != FullAccess {
		return fmt.Errorf("sandbox mode %q is not %s, %s or %s", m, ReadOnly, WorkspaceWrite, FullAccess)
	}
	return nil
}

// The kinds of sandbox.
const (
	Bubblewrap = "bubblewrap"
	Landlock   = "landlock"
	Seatbelt   = "seatbelt"
)

// Foreign stands for the sandbox of an executor that does not say which it has, such as Codex's.
const Foreign = "executor"

// ValidateWeaker reports a name that is not that of a sandbox which can have a gap.
func ValidateWeaker(names []string) error {
	for _, name := range names {
		if !slices.Contains([]string{Seatbelt, Bubblewrap, Foreign}, name) {
			return fmt.Errorf("%q is not %s, %s or %s", name, Seatbelt, Bubblewrap, Foreign)
		}
	}
	return nil
}

// ValidateBackend reports a name that is neither empty nor a kind of sandbox.
func ValidateBackend(name string) error {
	if !slices.Contains([]string{"", Bubblewrap, Landlock, Seatbelt}, name) {
		return fmt.Errorf("sandbox backend %q is not %s, %s or %s", name, Bubblewrap, Landlock, Seatbelt)
	}
	return nil
}

// A Profile is a Mode made concrete for one machine. Everything is readable
// and nothing writable unless it says otherwise. So the zero Profile is the
// strictest, and only [Unconfined] gives one that confines nothing.
// A Profile never changes once built.
type Profile struct {
	Cwd, Home machine.Path
	// Of the Writable and ReadOnly paths above a file, the deepest decides.
	Writable []machine.Path
	ReadOnly []machine.Path
	// DefaultRoot is the one of Writable that nobody asked for by name. It does
	// not count if, with links followed, it turns out to hold Home.
	DefaultRoot machine.Path
	// DenyRead holds absolute globs. What they match, and all below it, can be
	// neither read nor written.
	DenyRead []string
	// HideCredentials hides the machine's well-known credential stores in the same
	// way, except for what the absolute globs of AllowRead match.
	HideCredentials bool
	AllowRead       []string
	// Caches lets commands write the machine's build caches.
	Caches  bool
	Network Reach
	// Backend insists on one kind of sandbox. Empty means the best there is.
	Backend string
	// Thread, if set, gives commands the localhost of that thread's jobs.
	Thread string

	disabled      bool
	index         Index          // set by Using
	reserved      []machine.Path // the executor's own files; set by Resolve
	projects      []machine.Path // those of Writable that the user chose; set by Resolve
	temp          []machine.Path // those of Writable that the user's programs share; set by Resolve
	ownTemp       []machine.Path // this project's folder in each of temp; set by Resolve
	survey        *lazySurvey    // set by Resolve
	guarded, made []machine.Path // set by Guarding
	credentials   credentials    // set by Resolve and by Plain
}

// Unconfined returns the Profile that allows everything.
func Unconfined() Profile { return Profile{disabled: true} }

// Confines is false for the Unconfined profile only.
func (p Profile) Confines() bool { return !p.disabled }

// InThread returns p with that Thread.
func (p Profile) InThread(id string) Profile {
	p.Thread = id
	return p
}

// Options are the user's wishes for one machine.
type Options struct {
	Mode Mode
	Cwd  machine.Path
	// Roots default to [DefaultRoots].
	Roots []machine.Path
	// Writable lists further folders for WorkspaceWrite, and DenyRead paths or
	// globs. Both may start with ~, or be relative to the roots.
	Writable []string
	DenyRead []string
	// Anchors are further folders in which a relative DenyRead entry starts.
	Anchors []machine.Path
	// AllowRead opens credential stores, or parts of them.
	AllowRead []string
	Network   Network
	Backend   string
	// Restricted keeps DenyRead and Network in force under FullAccess.
	Restricted bool
}

// DefaultRoots returns cwd, unless it is the root or holds the home folder.
// Where links lead is for [Profile.Resolve] to say.
func DefaultRoots(cwd machine.Path, info machine.Info) []machine.Path {
	if cwd == "/" || cwd.Contains(info.Home) || cwd.Contains(info.ResolvedHome) {
		return nil
	}
	return []machine.Path{cwd}
}

// New builds the Profile for a machine, which is Unconfined for unrestricted FullAccess.
// It does no I/O. A Mode that it does not know counts as ReadOnly.
func New(opts Options, info machine.Info) Profile {
	if opts.Mode == FullAccess && !opts.Restricted {
		return Unconfined()
	}
	roots := opts.Roots
	if len(roots) == 0 {
		roots = DefaultRoots(opts.Cwd, info)
	}
	p := Profile{Cwd: opts.Cwd, Home: info.Home, Network: Proxied, Backend: opts.Backend}
	if opts.Network.Enabled {
		p.Network = Open
	}
	for _, pattern := range opts.DenyRead {
		for _, base := range slices.Concat([]machine.Path{opts.Cwd}, roots, opts.Anchors) {
			p.DenyRead = appendNew(p.DenyRead, AnchorGlob(pattern, base, info.Home))
		}
	}
	if opts.Mode == FullAccess {
		p.Writable = []machine.Path{"/"}
		return p
	}
	if p.HideCredentials = info.Home != ""; p.HideCredentials {
		for _, pattern := range slices.Concat(publicFiles, opts.AllowRead) {
			p.AllowRead = appendNew(p.AllowRead, AnchorGlob(pattern, "/", info.Home))
		}
	}
	if opts.Mode != WorkspaceWrite {
		return p
	}

	p.Caches = true
	p.Writable = appendNew(nil, roots...)
	if len(opts.Roots) == 0 && len(roots) > 0 && !slices.Contains(info.TempDirs, opts.Cwd) {
		p.DefaultRoot = opts.Cwd
	}
	for _, name := range opts.Writable {
		base, rest := anchor(name, opts.Cwd, info.Home)
		if base.Resolve(rest) == p.DefaultRoot {
			p.DefaultRoot = ""
		}
		p.Writable = appendNew(p.Writable, base.Resolve(rest))
	}
	for _, root := range p.Writable {
		if git := root.Resolve(gitName); !slices.Contains(p.Writable, git) {
			p.ReadOnly = append(p.ReadOnly, git)
		}
	}
	p.Writable = appendNew(p.Writable, info.TempDirs...)
	return p
}

// Writes reports whether p lets anything be written.
func (p Profile) Writes() bool { return !p.Confines() || len(p.Writable) > 0 }

// Granting returns a copy of p that may also write the given paths.
// What is hidden stays hidden.
func (p Profile) Granting(paths ...machine.Path) Profile {
	p.Writable = appendNew(slices.Clone(p.Writable), paths...)
	return p
}

// dropDefaultRoot is for a copy that is still being built.
func (p *Profile) dropDefaultRoot() {
	p.Writable = slices.DeleteFunc(slices.Clone(p.Writable), func(dir machine.Path) bool { return dir == p.DefaultRoot })
	p.DefaultRoot = ""
}

// Covers reports whether p allows all that other does.
func (p Profile) Covers(other Profile) bool {
	if p.disabled || other.disabled {
		return p.disabled
	}
	opensMore := !other.HideCredentials || slices.ContainsFunc(other.AllowRead, func(glob string) bool { return !slices.Contains(p.AllowRead, glob) })
	return (!p.HideCredentials || !opensMore) && (p.Network == Open || other.Network != Open) && (p.Caches || !other.Caches) &&
		!slices.ContainsFunc(other.Writable, func(dir machine.Path) bool { return p.CheckWrite(dir) != nil }) &&
		!slices.ContainsFunc(p.DenyRead, func(glob string) bool { return !slices.Contains(other.DenyRead, glob) })
}

func appendNew[T comparable](list []T, values ...T) []T {
	for _, value := range values {
		if !slices.Contains(list, value) {
			list = append(list, value)
		}
	}
	return list
}
