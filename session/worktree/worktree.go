// Package worktree gives a thread a git checkout of its own on this machine, and works out what it has changed there.
package worktree

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"

	"agent-sidecar/internal/durable"
	"agent-sidecar/internal/home"
	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/sandbox"
)

const (
	recordFile    = "worktree.json"
	recordVersion = 1
)

// A Store is all of a user's worktrees. Their checkouts are in the data folder, where commands can
// work, and what is known of each is in the state folder, where they cannot.
type Store struct {
	checkouts, records machine.Path
	// searchPath returns a PATH that no command has written to, since git runs outside the sandbox.
	searchPath func(context.Context) (string, error)
}

// NewStore does no I/O.
func NewStore(dirs home.Dirs, searchPath func(context.Context) (string, error)) Store {
	s := Store{records: machine.Path(dirs.State).Resolve("worktrees"), searchPath: searchPath}
	if dirs.Data != "" {
		s.checkouts = machine.Path(dirs.Data).Resolve("worktrees")
	}
	return s
}

// A Worktree is a checkout of Base, apart from the user's own in Origin.
type Worktree struct {
	Version int `json:"version"`
	// Name is the id of the thread that it was made for.
	Name   string       `json:"name"`
	Top    machine.Path `json:"top"`
	Origin machine.Path `json:"origin"`
	Base   string       `json:"base"`

	store Store
}

// Create checks out the HEAD of the repository that dir is in. It returns the folder there that stands for dir.
// It refuses a repository that tracks a file which isHidden, since that would get a second path.
func (s Store) Create(ctx context.Context, name string, dir machine.Path, isHidden func(machine.Path) bool) (w *Worktree, cwd machine.Path, _ error) {
	if s.checkouts == "" {
		return nil, "", errors.New("there is no folder for worktrees; set HOME or XDG_DATA_HOME")
	}
	found, err := s.git(ctx, dir, "rev-parse", "--show-toplevel", "--show-prefix")
	if err != nil {
		return nil, "", fmt.Errorf("a worktree needs a git repository: %w", err)
	}
	top, prefix, _ := strings.Cut(strings.TrimSuffix(found, "\n"), "\n")
	w = &Worktree{Version: recordVersion, Name: name, Origin: machine.Path(top), store: s}
	w.Top = s.checkouts.Resolve(name).Resolve(w.Origin.Base())
	if w.Base, err = s.git(ctx, dir, "rev-parse", "--verify", "--quiet", "HEAD"); err != nil {
		return nil, "", fmt.Errorf("a worktree starts from a commit, and %s has none yet", top)
	}
	w.Base = strings.TrimSpace(w.Base)
	tracked, err := s.git(ctx, w.Origin, "ls-tree", "-r", "-z", "--name-only", w.Base)
	if err != nil {
		return nil, "", err
	}
	for _, file := range fields(tracked) {
		if isHidden(w.Origin.Resolve(file)) {
			return nil, "", fmt.Errorf("a worktree would show %q, which git tracks and deny_read hides", file)
		}
	}

	record, _ := json.Marshal(w) // strings and a number
	if err := errors.Join(durable.MkdirAll(string(w.records())), os.MkdirAll(string(w.Top.Dir()), 0o700)); err != nil {
		return nil, "", err
	}
	if err = durable.WriteFile(string(w.records().Resolve(recordFile)), record); err == nil {
		_, err = s.git(ctx, w.Origin, "worktree", "add", "--quiet", "--detach", string(w.Top), w.Base)
	}
	if err != nil {
		return nil, "", errors.Join(err, w.forget())
	}
	if cwd = w.Top.Resolve(prefix); !isFolder(cwd) { // git tracks nothing there
		cwd = w.Top
	}
	return w, cwd, nil
}

func isFolder(path machine.Path) bool {
	info, err := os.Stat(string(path))
	return err == nil && info.IsDir()
}

// NameOf returns the name of the worktree that dir is in, going by its path alone. It is empty for any other folder.
func (s Store) NameOf(dir machine.Path) string {
	if s.checkouts == "" || dir == s.checkouts || !s.checkouts.Contains(dir) {
		return ""
	}
	name, _, _ := strings.Cut(dir.RelativeTo(s.checkouts), "/")
	return name
}

// Open fails with fs.ErrNotExist if there is no such worktree.
func (s Store) Open(name string) (*Worktree, error) {
	w := &Worktree{Name: name, store: s}
	if name == "" || !filepath.IsLocal(name) {
		return nil, fs.ErrNotExist
	}
	record, err := os.ReadFile(string(w.records().Resolve(recordFile)))
	if err == nil {
		err = json.Unmarshal(record, w)
	}
	if err == nil && w.Version != recordVersion {
		err = fmt.Errorf("it has format %d, and this release reads %d", w.Version, recordVersion)
	}
	if err != nil {
		return nil, fmt.Errorf("the worktree %s: %w", name, err)
	}
	return w, nil
}

// Lineage returns the worktree that dir is in, the one which that was made from, and so on.
func (s Store) Lineage(dir machine.Path) (all []*Worktree) {
	for {
		w, err := s.Open(s.NameOf(dir))
		if err != nil { // then it is a folder like any other
			return all
		}
		all, dir = append(all, w), w.Origin
	}
}

// Names lists the worktrees.
func (s Store) Names() (names []string) {
	entries, _ := os.ReadDir(string(s.records)) // there may be no such folder yet
	for _, entry := range entries {
		names = append(names, entry.Name())
	}
	return names
}

func (w *Worktree) records() machine.Path { return w.store.records.Resolve(w.Name) }

// Remove fails with what Unmerged says, and then removes nothing.
func (w *Worktree) Remove(ctx context.Context, read Reader) error {
	if _, err := os.Lstat(string(w.Top)); errors.Is(err, fs.ErrNotExist) { // the user has removed it
		return w.forget()
	}
	if unmerged, err := w.Unmerged(ctx, read); err != nil {
		return fmt.Errorf("the worktree %s stays, because it cannot be checked for unmerged work: %w", w.Top, err)
	} else if unmerged != "" {
		return fmt.Errorf("the worktree %s stays, because it has %s", w.Top, unmerged)
	}
	if _, err := w.store.git(ctx, w.Origin, "worktree", "remove", "--force", string(w.Top)); err != nil {
		return err
	}
	return w.forget()
}

func (w *Worktree) forget() error {
	_ = os.Remove(string(w.Top.Dir())) // it stays if anything is left in it
	return os.RemoveAll(string(w.records()))
}

// git runs none of the repository's hooks, and no monitor.
func (s Store) git(ctx context.Context, dir machine.Path, args ...string) (string, error) {
	searchPath, err := s.searchPath(ctx)
	if err != nil {
		return "", err
	}
	program, err := sandbox.LookPathIn(searchPath, "git")
	if err != nil {
		return "", err
	}
	cmd := exec.CommandContext(ctx, program, append([]string{"-c", "core.hooksPath=" + os.DevNull, "-c", "core.fsmonitor=false"}, args...)...)
	// A sidecar that a hook has started has variables that name another repository.
	cmd.Env = slices.DeleteFunc(os.Environ(), func(variable string) bool {
		name, _, _ := strings.Cut(variable, "=")
		return slices.Contains([]string{"GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR"}, name)
	})
	var complaint bytes.Buffer
	cmd.Dir, cmd.Env, cmd.Stderr = string(dir), append(cmd.Env, "PATH="+searchPath, "GIT_TERMINAL_PROMPT=0"), &complaint
	output, err := cmd.Output()
	if err != nil && complaint.Len() > 0 {
		err = fmt.Errorf("git %s: %.500s", args[0], bytes.TrimSpace(complaint.Bytes()))
	}
	return string(output), err
}

// fields splits what git prints with -z.
func fields(output string) []string {
	return strings.FieldsFunc(output, func(r rune) bool { return r == 0 })
}
