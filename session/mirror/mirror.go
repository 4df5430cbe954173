// Package mirror keeps a folder on another machine equal to a local one.
//
// It compares each side with the last state that both shared. A local change is pushed
// along with the revisions that it may replace; the other machine moves any other aside, so
// that is the one place where conflicts are settled. A change there is offered to the caller as an edit.
package mirror

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"

	"agent-sidecar/envs"
	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/sandbox"
)

// A Mirror is one thread's use of a pair of folders. It is safe for
// concurrent use, and any number, in any process, may share a pair.
type Mirror struct {
	// remoteRoot is the folder there with its links resolved, once that is known.
	remoteRoot atomic.Pointer[machine.Path]
	// hasLosses is set while files are known to be lost there, and the user has yet to be asked.
	hasLosses  atomic.Bool
	batchFiles int // the constant, except in tests

	turn      chan struct{} // holds a token while the rest is in use
	state     state
	local     localView
	connected bool // the folder there has been found to be this mirror's
	// cursor is where the changes there that are not yet settled begin.
	cursor string
	// generation rises with all that can outdate a survey of the folder there.
	generation int64
	// stuck are the files whose names the mirror could not take under stuckFor, and are left until they change.
	stuck    revisions
	stuckFor *Ends
}

// Ends are the two sides of a Mirror, under one turn's rules.
type Ends struct {
	Here, There *envs.Place // the folders are their Cwd
	// Local is where the thread works here, which may be below Here. Edits are judged by it.
	Local *envs.Place
	// Subfolder is the name of that folder, if it is. The mirror has it even if no file in it travels.
	Subfolder machine.Name
	// Source and Disk are this machine, without the editor's unsaved text.
	Source envs.MirrorSource
	Disk   envs.Reader
	Remote envs.Environment

	// Tell passes on what both the user and the model should know.
	Tell func(news string)
	// Diverged, if set, hears that a conflict has left a version there which a Pull would bring back.
	Diverged func()
	// Show, if set, announces a long push.
	Show func(files int, bytes int64) Progress
}

// Progress follows one push.
type Progress interface {
	Sent(bytes int64)
	End(error)
}

// A Question is the error of a Mirror that needs the user's consent to go on.
type Question struct {
	Title, Reason string
	// Remedy says how else to get on.
	Remedy string
	// Deletes means that it asks to delete every file there, and not to take over a folder.
	Deletes bool
}

func (q *Question) Error() string { return q.Reason + ". " + q.Remedy }

// Ask returns nil if the user consents. A nil Ask returns the Question.
type Ask func(*Question) error

func (ask Ask) about(q *Question) error {
	if ask == nil {
		return q
	}
	return ask(q)
}

// Key names a pair of folders. Another machine behind the same id has another.
func Key(here machine.Path, there *envs.Place) string {
	sum := sha256.Sum256([]byte(strings.Join([]string{string(here), there.Fingerprint, string(there.Cwd)}, "\x00")))
	return hex.EncodeToString(sum[:16])
}

// New returns the Mirror with that Key, whose state is below stateDir. It does no I/O.
func New(stateDir, key string) *Mirror {
	m := &Mirror{turn: make(chan struct{}, 1), batchFiles: batchFiles}
	m.local.forget()
	m.state = state{path: filepath.Join(stateDir, "mirrors", key+".jsonl"), changed: func(name machine.Name) { m.local.suspects[name] = true }}
	m.state.forget()
	return m
}

// lock gives the caller the Mirror, with its state up to date.
func (m *Mirror) lock(ctx context.Context) (unlock func(), _ error) {
	select {
	case m.turn <- struct{}{}:
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	unlockState, err := m.state.lock(ctx)
	if err != nil {
		<-m.turn
		return nil, err
	}
	unlock = func() {
		unlockState()
		<-m.turn
	}
	id := m.state.id
	news, err := m.state.catchUp()
	if news {
		m.generation++
	}
	if m.connected = m.connected && m.state.id == id; err != nil {
		unlock()
		return nil, err
	}
	return unlock, nil
}

// NameOf returns the name of a resolved path on the other machine, if that lies in the mirror.
func (m *Mirror) NameOf(path machine.Path) (machine.Name, bool) {
	root := m.remoteRoot.Load()
	if root == nil || path == *root || !root.Contains(path) {
		return "", false
	}
	return machine.Name(path.RelativeTo(*root)), true
}

// Excluded reports, for each name, whether it travels in neither direction.
func (e *Ends) Excluded(ctx context.Context, names []machine.Name) ([]bool, error) {
	if len(names) == 0 {
		return nil, nil
	}
	excluded, err := e.Source.Excluded(ctx, e.Here.Cwd, hiddenAt(e.Here), names)
	hiddenThere := e.hiddenThere()
	for i := range excluded {
		excluded[i] = excluded[i] || hiddenThere(names[i])
	}
	return excluded, err
}

// hiddenAt holds under full access too, and allow_read opens nothing: what may be read need not leave its machine.
func hiddenAt(place *envs.Place) machine.Hidden {
	confined := sandbox.New(sandbox.Options{Mode: sandbox.ReadOnly, Cwd: place.Cwd, Roots: place.Config.WorkspaceRoots, DenyRead: place.Config.DenyRead}, place.Info)
	globs := slices.Concat(confined.DenyRead, place.Profile.DenyRead)
	slices.Sort(globs)
	return machine.Hidden{DenyRead: slices.Compact(globs), Home: place.Info.Home}
}

func (e *Ends) hiddenThere() func(machine.Name) bool {
	profile := sandbox.Profile{DenyRead: hiddenAt(e.There).DenyRead}
	return func(name machine.Name) bool {
		return len(profile.DenyRead) > 0 && profile.CheckRead(name.In(e.There.Cwd)) != nil
	}
}

// folder names the mirror for people.
func (e *Ends) folder() string { return fmt.Sprintf("%s on %s", e.There.Cwd, e.There.ID) }

// sample lists the first few names.
func sample(names []machine.Name) string {
	const shown = 5
	slices.Sort(names)
	var quoted []string
	for _, name := range names[:min(len(names), shown)] {
		quoted = append(quoted, strconv.Quote(string(name)))
	}
	if len(names) > shown {
		quoted = append(quoted, fmt.Sprintf("and %d more", len(names)-shown))
	}
	return strings.Join(quoted, ", ")
}
