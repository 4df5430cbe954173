// Package caches gives the confined commands of each project build caches of
// their own, which read from the user's. So a command finds what the user has
// downloaded, but cannot change what the user's tools, or another project's, run.
package caches

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"os"
	"os/exec"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/sandbox"
)

// Each project has a folder below $CACHE/rootName. Commands can write only toolsName in it.
const (
	rootName  = "agent-sidecar-builds"
	toolsName = "tools"
	// lockName is locked by each running command. Its time is that of the last use.
	lockName = "lock"
)

// A Lease is one command's use of its project's caches. Its methods work on nil.
type Lease struct {
	variables variables
	profile   sandbox.Profile
	survey    *survey
	limit     int64

	rootPath      machine.Path
	root, project *folder // nil until they are needed
	lock          *os.File
	granted       machine.Path
	env           []string
	cleanups      []func()
}

// Open prepares the caches that cmd may use under p, which must be resolved.
// The lease is nil if there is no home folder to keep them in.
// A supervised command cannot write through a hard link, so none has to be separated for it.
func Open(cmd *exec.Cmd, p sandbox.Profile, supervised bool) (*Lease, error) {
	l := &Lease{variables: newVariables(cmd.Env), profile: p}
	parent := l.variables.path("$CACHE")
	if parent == "" {
		return nil, nil
	}
	l.rootPath = sandbox.FollowLinks(parent).Resolve(rootName)
	effect := effectOf(cmd.Args)
	if effect == reads || effect == writes && supervised {
		return l, nil
	}
	var err error
	if l.limit, err = sizeLimit(l.variables); err != nil {
		return nil, err
	}
	dir := sandbox.FollowLinks(machine.Path(cmd.Dir))
	project := sandbox.FollowLinks(cmp.Or(p.Cwd, dir))
	l.survey = newSurvey(cmd.Args, dir, project, p)

	var installs []machine.Path
	if !supervised {
		installs = l.installFolders()
	}
	// Where no cache can be made, as in a read-only home, tools find the user's and say that it is read-only.
	usable := (effect == builds || len(installs) > 0) && l.enter(project) == nil
	if err := l.separateHardLinks(installs); err != nil {
		l.Close()
		return nil, err
	}
	if usable && effect == builds {
		l.prepareTools(dir)
	}
	return l, nil
}

// enter opens the project's folder, and keeps it from being pruned.
func (l *Lease) enter(project machine.Path) (err error) {
	if err := os.MkdirAll(string(l.rootPath), 0o700); err != nil {
		return err
	}
	if l.root, err = openFolder(l.rootPath); err != nil {
		return err
	}
	// Pruning holds this lock while it moves a project's folder away.
	entrance, err := l.root.lock(lockName, unix.LOCK_SH)
	if err != nil {
		return err
	}
	defer entrance.Close()
	sum := sha256.Sum256([]byte(project))
	dir, err := l.root.make(projectPrefix + hex.EncodeToString(sum[:8]))
	if err != nil {
		return err
	}
	if l.lock, err = dir.lock(lockName, unix.LOCK_SH); err != nil {
		return errors.Join(err, dir.Close())
	}
	l.project = dir
	_, err = l.lock.WriteAt([]byte(project), 0) // for whoever wonders whose folder this is
	return err
}

func (l *Lease) prepareTools(dir machine.Path) {
	parent, err := l.project.make(toolsName)
	if err != nil {
		return
	}
	defer parent.Close()
	l.granted = parent.path
	for i := range tools {
		t := &tools[i]
		used := l.survey.uses(t)
		if t.onlyIfUsed && !used || slices.ContainsFunc(l.survey.folders[t.unless], func(marked machine.Path) bool { return marked.Contains(dir) || dir.Contains(marked) }) {
			continue
		}
		for _, entry := range t.quiet {
			if name, _, _ := strings.Cut(entry, "="); l.variables[name]+l.variables[strings.ToUpper(name)] == "" {
				l.env = append(l.env, entry)
			}
		}
		named := l.variables.first(t.theirs)
		theirs := sandbox.FollowLinks(named)
		if named == "" || l.profile.CheckWrite(theirs) == nil {
			continue // the user has opened this cache to commands
		}
		if t.name == mavenName && strings.Contains(string(parent.path), " ") {
			continue // mvn splits its options at spaces
		}
		l.redirect(t, theirs, parent.path.Resolve(t.name))
		if !used {
			continue
		}
		ours, err := parent.make(t.name)
		if err != nil {
			continue
		}
		l.fill(t, theirs, ours, dir)
		if t.name == pnpmStoreName {
			l.lendModules(named, ours.path)
		}
		_ = ours.Close()
	}
}

// redirect sets the variables that lead a tool to our cache.
func (l *Lease) redirect(t *tool, theirs, ours machine.Path) {
	l.variables["THEIRS"] = string(theirs)
	for _, entry := range t.variables {
		l.env = append(l.env, strings.ReplaceAll(entry, "$OURS", string(ours)))
	}
	for _, entry := range t.options {
		name, option, _ := strings.Cut(entry, "=")
		l.env = append(l.env, l.addOptions(name, strings.ReplaceAll(option, "$OURS", string(ours))))
	}
	if t.javaOptions != "" {
		if temp := string(l.profile.OwnTemp()); temp != "" && !strings.Contains(temp, " ") {
			l.env = append(l.env, l.addOptions(t.javaOptions, "-Djava.io.tmpdir="+temp))
		}
	}
	for _, p := range t.pointers {
		if path := l.variables.path(p.path); l.variables[p.variable] == "" && path != "" && exists(path.Resolve(p.needs)) {
			l.env = append(l.env, p.variable+"="+string(path))
		}
	}
}

// addOptions appends to a variable, and returns its new entry.
func (l *Lease) addOptions(name string, options ...string) string {
	l.variables[name] = strings.TrimSpace(l.variables[name] + " " + strings.Join(options, " "))
	return name + "=" + l.variables[name]
}

// fill makes what the user's cache holds available in ours.
func (l *Lease) fill(t *tool, theirs machine.Path, ours *folder, dir machine.Path) {
	readable := func(path machine.Path) bool { return l.profile.CheckRead(path) == nil }
	if !readable(theirs) {
		return
	}
	if t.cacheProgram != "" && l.variables[t.cacheProgram] == "" && exists(theirs) {
		if program, err := l.cacheProgram(theirs, ours.path); err == nil {
			l.env = append(l.env, t.cacheProgram+"="+program)
		}
	}
	if t.name == cargoName && theirs.Base() == ".cargo" && theirs.Dir().Contains(dir) {
		// Cargo reads .cargo in each folder above the project. Read twice, its lists would double.
		without := *t
		without.rules = append([]rule{{"{config,config.toml}", omitted}}, t.rules...)
		t = &without
		ours.unlink("config")
		ours.unlink("config.toml")
	}
	m := &mirror{tool: t, readable: readable}
	if len(t.rules) > 0 {
		m.update(theirs, ours)
	}
	if t.pickPackages != nil {
		if store, err := openFolder(theirs); err == nil {
			t.pickPackages(m, l.survey, store, ours)
			_ = store.Close()
		}
	}
}

// Grant returns p with this project's caches writable, and those of other projects not.
func (l *Lease) Grant(p sandbox.Profile) sandbox.Profile {
	if l == nil {
		return p
	}
	p.ReadOnly = append(slices.Clone(p.ReadOnly), l.rootPath)
	if l.granted == "" {
		return p
	}
	return p.Granting(l.granted)
}

// Folder returns what Grant makes writable, if anything.
func (l *Lease) Folder() machine.Path {
	if l == nil {
		return ""
	}
	return l.granted
}

// Variables returns the NAME=VALUE entries that lead tools to the caches.
func (l *Lease) Variables() []string {
	if l == nil {
		return nil
	}
	return l.env
}

// Close is for when the command and all its descendants have ended.
func (l *Lease) Close() {
	if l == nil || l.root == nil {
		return
	}
	for _, cleanup := range l.cleanups {
		cleanup()
	}
	if l.project != nil {
		now := unix.NsecToTimeval(time.Now().UnixNano())
		_ = unix.Futimes(int(l.lock.Fd()), []unix.Timeval{now, now})
		_, _ = l.lock.Close(), l.project.Close()
	}
	prune(l.root, l.limit)
	_ = l.root.Close()
	l.root = nil
}
