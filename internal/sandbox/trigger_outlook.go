package sandbox

import (
	"os"
	"path"
	"slices"
	"strings"

	"agent-sidecar/internal/machine"
)

// An Outlook says which Trigger a file would be part of, before that file exists.
// It never changes, so any number of goroutines may ask it.
type Outlook struct {
	// named has the triggers that another file makes one, and leading the folders above those. Their keys are folded.
	named   map[machine.Path]Trigger
	leading map[machine.Path]bool
	managed []managedHook
}

// Outlook prepares what s has found for many questions.
func (s *Survey) Outlook() Outlook {
	o := Outlook{named: map[machine.Path]Trigger{}, leading: map[machine.Path]bool{}, managed: s.managed}
	for _, t := range s.Triggers {
		if t.Via == "" {
			continue
		}
		o.named[fold(t.Path)] = t
		for dir := fold(t.Path).Dir(); !o.leading[dir]; dir = dir.Dir() {
			o.leading[dir] = true
		}
	}
	return o
}

// Leads reports whether a folder or a link at path could bring along a Trigger that another file names.
func (o Outlook) Leads(path machine.Path) bool { return o.leading[fold(path)] }

// Named returns the Trigger at entry that a config, a hook or a link names, if file is part of it.
// mayHoldMore is for a link or a folder that is moved to file.
func (o Outlook) Named(entry, file machine.Path, mayHoldMore bool) (Trigger, bool) {
	if t, found := o.named[fold(entry)]; found {
		return t, setting{plain: t.plain}.reads(partsBelow(entry, file), mayHoldMore) && !t.ignores(file)
	}
	for _, m := range o.managed {
		if m.reads(entry) {
			return m.trigger(entry), true
		}
	}
	return Trigger{}, false
}

// SettingAt returns the setting that begins at entry, if by its names file is part of it.
func SettingAt(entry, file machine.Path, mayHoldMore bool) (Trigger, bool) {
	if !IsLandmark(entry.Base()) {
		return Trigger{}, false
	}
	relative := file.RelativeTo(entry.Dir())
	i := slices.IndexFunc(settings, func(s setting) bool { return s.isAt(relative, mayHoldMore) })
	if i < 0 {
		return Trigger{}, false
	}
	t := settings[i].triggerIn(entry.Dir())
	t.Path = entry
	return t, true
}

// ControlAt returns the Trigger that entry is if it lies in a git folder, and if file is part of it.
func ControlAt(entry, file machine.Path) (Trigger, bool) {
	name := fold(entry.Base())
	for _, control := range gitControls {
		if t := (Trigger{Path: entry, Kind: control.kind, Tool: "git"}); name == control.name {
			return t, (entry == file || t.Kind == GitHooks) && !t.ignores(file)
		}
	}
	return Trigger{}, false
}

// ControlsOf returns the triggers that dir has if it is a git folder.
func ControlsOf(dir machine.Path) (triggers []Trigger) {
	for _, control := range gitControls {
		triggers = append(triggers, Trigger{Path: dir.Resolve(control.name), Kind: control.kind, Tool: "git"})
	}
	return triggers
}

// MayBeTemporary reports whether file could be one by way of which a program edits a plain entry of t.
func (t Trigger) MayBeTemporary(file machine.Path) bool {
	return !setting{plain: t.plain}.reads(partsBelow(t.Path, file), false)
}

func (t Trigger) ignores(file machine.Path) bool {
	return t.Kind == GitHooks && IsSampleHook(file.Base())
}

// IsDotGit reports whether path is a .git, however that is spelled.
func IsDotGit(path machine.Path) bool { return fold(path.Base()) == gitName }

// WouldBeGitFolder reports whether git could take dir for a git folder once it has this entry too.
func WouldBeGitFolder(dir machine.Path, entry string) bool {
	has := func(name string) bool {
		if fold(entry) == fold(name) {
			return true
		}
		info, err := os.Lstat(string(dir.Resolve(name)))
		return err == nil && MarksGitFolder(dir.Resolve(name), info.IsDir())
	}
	return IsDotGit(dir) || has("HEAD") && (has("objects") && has("refs") || has("commondir"))
}

// MarksGitFolder reports an entry by which git tells a git folder.
func MarksGitFolder(path machine.Path, isFolder bool) bool {
	name := fold(path.Base())
	return name == "objects" || name == "refs" || !isFolder && (name == "head" || name == "commondir")
}

// ShapesGitFolder reports a path that may make a git folder of another, or that would control one.
func ShapesGitFolder(file machine.Path) bool {
	_, controls := ControlAt(file, file)
	return controls || MarksGitFolder(file, false) || strings.Contains(string(fold(file)), "/hooks/")
}

func partsBelow(dir, file machine.Path) []string {
	parts := strings.Split(string(file), "/")
	return parts[min(len(parts), strings.Count(string(dir), "/")+1):]
}

var configExtensions = []string{".json", ".jsonc", ".toml", ".yaml", ".yml", ".env"}

// reads is covers, less the temporary files by way of which programs edit a plain entry.
func (s setting) reads(below []string, mayHoldMore bool) bool {
	if s.plain != nil && len(below) == 1 && !mayHoldMore {
		return s.covers(below) && slices.Contains(configExtensions, path.Ext(fold(below[0])))
	}
	return s.covers(below)
}

// A managedHook is a hook of git's that takes its commands from files at the top of the work tree. Those need not exist.
type managedHook struct {
	hook, top machine.Path
	patterns  []string
}

func (m managedHook) reads(entry machine.Path) bool {
	return fold(entry.Dir()) == fold(m.top) && matchesAny(m.patterns, fold(entry.Base()))
}

func (m managedHook) trigger(entry machine.Path) Trigger {
	return Trigger{Path: entry, Tool: "a hook of git's", Via: m.hook}
}
