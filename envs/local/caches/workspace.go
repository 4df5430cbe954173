package caches

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"agent-sidecar/internal/machine"
)

// installFolders returns the project's folders in which pnpm and uv put hard links to the user's caches.
func (l *Lease) installFolders() (found []machine.Path) {
	for _, dir := range l.survey.folders["node_modules"] {
		found = append(found, dir.Resolve("node_modules/.pnpm"))
	}
	for _, name := range []string{".venv", "venv"} {
		for _, dir := range l.survey.folders[name] {
			lib, err := openFolder(dir.Resolve(name + "/lib"))
			if err != nil {
				continue
			}
			for _, python := range lib.entries() {
				found = append(found, lib.path.Resolve(python.Name()+"/site-packages"))
			}
			_ = lib.Close()
		}
	}
	return slices.DeleteFunc(found, func(dir machine.Path) bool { return !exists(dir) || l.profile.CheckWrite(dir) != nil })
}

// separateHardLinks replaces each hard link below dirs with a copy, since a
// write to it would change the user's cache. It does so once after each install.
func (l *Lease) separateHardLinks(dirs []machine.Path) error {
	for _, path := range dirs {
		dir, err := openFolder(path)
		if err != nil {
			continue
		}
		// No command can set the time of a folder's last change, or write the note.
		changed := func() string {
			stat, _ := dir.stat(".")
			return fmt.Sprint(stat.Ino, stat.Ctim.Nano())
		}
		note, noted := fmt.Sprintf("separated-%.8x", sha256.Sum256([]byte(path))), ""
		if l.project != nil {
			noted, _ = l.project.read(note)
		}
		if before := changed(); noted != before {
			if err = l.copyHardLinks(dir); err == nil && l.project != nil {
				_ = l.project.write(note, before)
			}
		}
		if _ = dir.Close(); err != nil {
			return fmt.Errorf("separate %s from the cache that it is hard-linked to: %w", path, err)
		}
	}
	return nil
}

func (l *Lease) copyHardLinks(dir *folder) (failure error) {
	dir.walk(func(parent *folder, entry fs.DirEntry) {
		name := entry.Name()
		if stat, _ := parent.stat(name); failure != nil || !entry.Type().IsRegular() || stat.Nlink < 2 || l.profile.CheckWrite(parent.path.Resolve(name)) != nil {
			return
		}
		if err := parent.copyFrom(parent, name); !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, fs.ErrPermission) {
			failure = err
		}
	})
	return failure
}

// lendModules lets pnpm use a node_modules that was installed from the user's
// store, and later lets the user's pnpm use it again. pnpm refuses one whose
// record names another store than its own.
func (l *Lease) lendModules(theirs, ours machine.Path) {
	const lockName, noteName = "pnpm.lock", "pnpm-store"
	borrowing, err := l.project.lock(lockName, unix.LOCK_SH)
	if err != nil {
		return
	}
	for _, dir := range l.survey.folders["node_modules"] {
		l.recordStore(dir, func(store string) string {
			if store != string(ours) {
				_ = l.project.write(noteName, store) // on another disk than the home folder, pnpm has another store
			}
			return string(ours)
		})
	}
	l.cleanups = append(l.cleanups, func() {
		_ = borrowing.Close()
		last, err := l.project.lock(lockName, unix.LOCK_EX|unix.LOCK_NB)
		if err != nil {
			return
		}
		defer last.Close()
		noted, _ := l.project.read(noteName)
		for _, dir := range l.survey.again().folders["node_modules"] {
			l.recordStore(dir, func(store string) string {
				if store == string(ours) {
					return cmp.Or(noted, string(theirs))
				}
				return store
			})
		}
	})
}

// recordStore changes the store that pnpm has recorded for a project's node_modules.
func (l *Lease) recordStore(project machine.Path, change func(store string) string) {
	const name = ".modules.yaml" // some versions write it as JSON
	modules, err := openFolder(project.Resolve("node_modules"))
	if err != nil {
		return
	}
	defer modules.Close()
	text, info := modules.read(name)
	if text == "" || l.profile.CheckWrite(modules.path.Resolve(name)) != nil {
		return
	}
	at := regexp.MustCompile(`(?m)^ *"?storeDir"?: (?:>-\n +)?(["']?(/.*?)["']?),?$`).FindStringSubmatchIndex(text)
	if at == nil {
		return
	}
	store, version := path.Split(text[at[4]:at[5]])
	store = filepath.Clean(store)
	if next := change(store); next != store {
		text = text[:at[2]] + strconv.Quote(path.Join(next, version)) + text[at[3]:]
		_ = modules.replace(name, strings.NewReader(text), info.Mode(), info.ModTime())
	}
}
