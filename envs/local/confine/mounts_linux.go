package confine

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"slices"

	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/sandbox"
)

// Each bind takes a descriptor, and Linux passes 253 at once.
const maxBinds = 200

const (
	// unopenable is a file in the sandbox that nobody can open.
	unopenable = "/dev/hidden-by-agent-sidecar"
	// maxStandIns bounds the work for one credential store. Its other entries are just missing.
	maxStandIns = 64
)

// mounts returns the options with which bwrap builds the layout.
func (c *Confinement) mounts(cmd *exec.Cmd) ([]string, error) {
	root := c.layout.RuleFor("/")
	if root.Access == sandbox.Hidden {
		return nil, errors.New("the root folder cannot be hidden")
	}
	options, err := c.bind(cmd, root)
	if err != nil {
		return nil, err
	}
	// A folder cannot be moved while anything is mounted on it, even below a later mount. Unlike a
	// bind, such a buried mount takes no descriptor, and lets files be renamed into and out of the folder.
	for _, r := range slices.Backward(c.layout) {
		if r.Pin {
			options = append(options, "--tmpfs", string(r.Path))
		}
	}
	options = append(options, "--dev", "/dev", "--proc", "/proc")
	if slices.ContainsFunc(c.layout, func(r sandbox.Rule) bool { return r.Store && r.Kind.IsDir() }) {
		options = append(options, "--ro-bind", os.DevNull, unopenable)
	}

	spare := maxBinds // sockets get the binds that no folder needs
	for _, r := range c.layout {
		if r.Access != sandbox.Hidden && !r.Pin {
			spare--
		}
	}
	var seal []string
	for i, r := range c.layout {
		var more []string
		switch path := string(r.Path); {
		case path == "/", r.Pin:
		case r.Access != sandbox.Hidden:
			more, err = c.bind(cmd, r)
		case r.Kind.IsDir():
			more, seal = []string{"--tmpfs", path}, append(seal, "--remount-ro", path)
			if r.Store {
				more = append(more, standIns(c.layout, r.Path)...)
			}
		case r.Kind == fs.ModeSocket && c.layout[:i].RuleFor(r.Path).Access == sandbox.CanWrite && spare > 0:
			// If it vanishes, this fails, where the mask would put a file in its server's way.
			more, err = c.bind(cmd, sandbox.Rule{Path: r.Path})
			spare--
			fallthrough
		default:
			more = append(more, "--ro-bind", os.DevNull, path) // mounted nodev, so it does not open
		}
		if errors.Is(err, fs.ErrNotExist) {
			more, err = nil, nil
		} else if err != nil {
			return nil, err
		}
		options = append(options, more...)
	}
	return append(options, seal...), nil
}

// standIns returns the options that give each hidden entry of dir a link to
// unopenable. A link costs far less than a mount.
func standIns(l sandbox.Layout, dir machine.Path) (options []string) {
	entries, _ := os.ReadDir(string(dir))
	for _, entry := range entries[:min(len(entries), maxStandIns)] {
		path := dir.Resolve(entry.Name())
		if entry.Type() == fs.ModeSymlink { // where it leads has a rule of its own
			options = append(options, "--symlink", string(sandbox.FollowLinks(path)), string(path))
		} else if !slices.ContainsFunc(l, func(r sandbox.Rule) bool { return path.Contains(r.Path) }) {
			options = append(options, "--symlink", unopenable, string(path))
		}
	}
	return options
}

// bind goes by descriptor, or a command that is running could swap the path for
// a link meanwhile, and so choose what the next command may write.
func (c *Confinement) bind(cmd *exec.Cmd, r sandbox.Rule) ([]string, error) {
	if len(c.files) > maxBinds {
		return nil, fmt.Errorf("more than %d folders are writable or lead to a hidden path; in deny_read, name whole folders instead", maxBinds)
	}
	fd, err := openExactly(r.Path)
	if err != nil {
		return nil, fmt.Errorf("open %s: %w", r.Path, err)
	}
	option := "--ro-bind-fd"
	if r.Access == sandbox.CanWrite {
		option = "--bind-fd"
	}
	return []string{option, c.inherit(cmd, os.NewFile(uintptr(fd), "bind")), string(r.Path)}, nil
}
