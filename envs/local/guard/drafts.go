package guard

import (
	"cmp"
	"errors"
	"io"
	"io/fs"
	"math"
	"os"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/sandbox"
)

// A draft is a nameless file that a command writes in place of a screened one.
type draft struct {
	trigger sandbox.Trigger
	path    machine.Path
	// content has a shared flock for as long as the command has it open.
	content *os.File
	// mode is the one that content began with.
	mode fs.FileMode
}

// Draft takes over content, which the command is to write in place of the file at path. If isNew,
// an empty stand-in is put there, so that the command finds a file. It goes again unless the draft is harmless.
func (s *Sentry) Draft(path machine.Path, content *os.File, mode fs.FileMode, isNew bool) error {
	t, _ := s.triggerAt(path, false)
	mu.Lock()
	defer mu.Unlock()
	if isNew || !exists(path) { // a look may just have removed the stand-in that the command found
		if err := s.placeStandInLocked(t, path, mode); err != nil {
			_ = content.Close()
			return err
		}
	}
	s.drafts = append(s.drafts, draft{t, path, content, mode})
	s.hasDrafts.Store(true)
	return nil
}

func (s *Sentry) placeStandInLocked(t sandbox.Trigger, path machine.Path, mode fs.FileMode) error {
	standIn := version{mode: mode, whole: true}
	if t.Kind == sandbox.GitCommonDir { // git reads this back at once, and only one text is harmless
		usual := version{mode: mode, data: []byte("../..\n"), whole: true}
		if harm, _ := s.judgeDraft(t, path, usual); harm == "" {
			standIn = usual
			noteGitPlace(t, path, usual)
		}
	}
	if err := inFolder(path, standIn.create); err != nil {
		return err
	}
	s.author.Touch(sandbox.Identify(path))
	s.guard.standIns[path] = s
	return nil
}

// Settle submits the drafts that the command has closed. It is cheap enough to precede each of its calls.
func (s *Sentry) Settle() {
	if s != nil && s.hasDrafts.Load() {
		mu.Lock()
		defer mu.Unlock()
		s.settleLocked(false)
	}
}

func (s *Sentry) settleLocked(evenIfOpen bool) {
	s.drafts = slices.DeleteFunc(s.drafts, func(d draft) bool {
		if !evenIfOpen && unix.Flock(int(d.content.Fd()), unix.LOCK_EX|unix.LOCK_NB) != nil {
			return false
		}
		defer d.content.Close()
		if sandbox.Identify(d.path) == (sandbox.FileID{}) && sandbox.Identify(d.path.Dir()) != (sandbox.FileID{}) {
			return true // the command has removed the file since
		}
		candidate := besideName(d.path)
		err := d.writeTo(candidate)
		if err == nil {
			err = s.submitLocked(d.trigger, candidate, d.path)
		}
		if err != nil {
			s.tellLocked(machine.Takeback{Path: d.path, Reason: "it has to be checked first", Failure: err.Error()})
		}
		return true
	})
	s.hasDrafts.Store(len(s.drafts) > 0)
}

// writeTo takes the mode that the command has given to either the draft or the file that it stands for.
func (d draft) writeTo(path machine.Path) error {
	info, err := d.content.Stat()
	if err != nil {
		return err
	}
	mode := info.Mode().Perm()
	if file, err := os.Lstat(string(d.path)); err == nil && mode == d.mode {
		mode = file.Mode().Perm()
	}
	return inFolder(path, func(dir int, name string) error {
		return createFile(dir, name, mode, io.NewSectionReader(d.content, 0, math.MaxInt64))
	})
}

// Replace takes the place of a rename of the regular file at from to the screened path.
func (s *Sentry) Replace(from, path machine.Path) error {
	t, _ := s.triggerAt(path, false)
	mu.Lock()
	defer mu.Unlock()
	if s.guard.standIns[from] != nil { // its content has been set aside already
		return inFolder(from, unlink)
	}
	return s.submitLocked(t, from, path)
}

// StandsIn reports whether the file at path is empty only because its draft has not been let through.
func (s *Sentry) StandsIn(path machine.Path) bool {
	if !s.Screens(path) {
		return false
	}
	mu.Lock()
	defer mu.Unlock()
	return s.guard.standIns[path] != nil
}

// submitLocked puts a copy of the candidate at path if it is harmless, and otherwise sets it aside.
func (s *Sentry) submitLocked(t sandbox.Trigger, candidate, path machine.Path) error {
	g := s.guard
	now, err := look(candidate)
	if err != nil {
		return err
	}
	current, err := look(path)
	isVacant := err != nil || g.isStandInLocked(path, current)
	if errors.Is(err, unix.EISDIR) {
		return err
	} else if !isVacant && t.Kind == sandbox.GitConfig { // no command has written it unscreened
		g.accepted.add(path, current)
	}
	harm, rest := s.judgeDraft(t, path, now)
	if harm == "" || slices.ContainsFunc(g.accepted.files[path], now.equal) || now.whole && !isVacant && current.equal(now) {
		if err := s.publishLocked(t, path, now); err != nil {
			return err
		}
		return inFolder(candidate, unlink)
	}
	s.withholdLocked(keptFile{version: now, at: candidate}, path, harm)
	s.vacated[path] = t
	if rest != nil && (isVacant || t.Kind == sandbox.GitConfig) {
		return s.publishLocked(t, path, *rest)
	}
	return nil
}

// judgeDraft also keeps a commondir from making a git folder of one whose config was never screened.
func (s *Sentry) judgeDraft(t sandbox.Trigger, path machine.Path, now version) (harm string, rest *version) {
	harm, rest = s.judge(t, path, now)
	if t.Kind == sandbox.GitCommonDir && len(now.data) > 0 && !sandbox.WouldBeGitFolder(now.pointsTo(path), "") {
		harm = cmp.Or(harm, "it does not lead to a git folder")
	}
	return harm, rest
}

func (s *Sentry) publishLocked(t sandbox.Trigger, path machine.Path, v version) error {
	noteGitPlace(t, path, v)
	if err := v.write(path); err != nil {
		return err
	}
	s.author.Touch(sandbox.Identify(path))
	s.guard.accepted.add(path, v)
	delete(s.guard.standIns, path)
	return nil
}

// maxTries is how many drafts of one file are kept. Each counts, since a command that appends to a file does not
// start from its withheld draft. A further one replaces the latest, so that a loop fills no disk.
const maxTries = 8

func (s *Sentry) withholdLocked(kept keptFile, path machine.Path, harm string) {
	tries, latest := s.withheld[path], s.guard.aside[path]
	replaces := len(tries) == maxTries || len(tries) > 0 && kept.whole && kept.equal(latest.version)
	if last := len(tries) - 1; replaces && latest.private && kept.moveTo(tries[last]) == nil {
		kept.at, kept.private = tries[last], true
	} else {
		kept = s.keeper.stow(kept, path)
		s.withheld[path] = append(tries[:min(len(tries), maxTries-1)], kept.at)
		s.tellLocked(machine.Takeback{Path: path, Reason: harm, KeptAt: kept.at})
	}
	s.guard.aside[path] = kept
}

func (s *Sentry) tellLocked(news machine.Takeback) {
	if len(s.untold) < maxUntold {
		s.untold = append(s.untold, notice{news, time.Now()})
	}
}

func (g *Guard) isStandInLocked(path machine.Path, now version) bool {
	return g.standIns[path] != nil && now.mode.IsRegular() && now.whole && len(now.data) == 0
}

// removeStandInsLocked leaves those whose drafts are still being written.
func (s *Sentry) removeStandInsLocked() {
	for path, owner := range s.guard.standIns {
		if owner != s || slices.ContainsFunc(s.drafts, func(d draft) bool { return d.path == path }) {
			continue
		}
		if now, err := look(path); err == nil && s.guard.isStandInLocked(path, now) {
			_ = inFolder(path, unlink) // if it stays, the next look takes it back
		}
		delete(s.guard.standIns, path)
	}
}
