package sandbox

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"

	"agent-sidecar/internal/machine"
)

// This file is for /tmp and $TMPDIR. The user's programs keep scripts, sockets and compiled code there,
// so commands may change only what commands have made. Each entry at the top that they make gets a claim:
//
//	/tmp/sidecar-UID/made/NAME   a link whose text identifies the file /tmp/NAME
//	/tmp/sidecar-UID/PROJECT/    the TMPDIR of one project's commands
//
// A lost or stale claim only makes a file the user's.

// expectedInTemp are names at which the user's programs look for code, for a server of theirs, or for settings above a project.
// They are the user's even while they are free. A command's own tools put them in its TMPDIR.
var expectedInTemp = []string{
	"sidecar-[0-9]*", "agent-sidecar-[0-9]*", "claude-[0-9]*",
	"node-compile-cache", "v8-compile-cache*", "jest", "jest_*", "jiti", "node-jiti", "metro-cache", "tsx-[0-9]*", "torchinductor_*",
	"*-code-zsh", "*-cursor-zsh", "tmux-[0-9]*", "zellij-[0-9]*", "emacs[0-9]*", "nvim.*",
	".cargo", "rust-toolchain", "rust-toolchain.toml", "go.work", ".mvn", "settings.gradle*", "conftest.py", "pytest.ini", "pyproject.toml", "uv.toml",
	"node_modules", "package.json", "pnpm-workspace.yaml", ".npmrc", ".yarnrc*", "eslint.config.*", ".eslintrc*", "prettier.config.*", ".prettierrc*",
}

// A Maker is whose work a file is.
type Maker int

// The kinds of Maker.
const (
	ByUser Maker = iota
	ByCommand
	ByNobody // its name at the top of the temporary folder is free
)

// claims counts the changes that are under way at each entry, whose claim is out of date meanwhile.
var claims = struct {
	sync.Mutex
	changing map[machine.Path]int
}{changing: map[machine.Path]int{}}

func tempNames() []machine.Path {
	return []machine.Path{machine.Path("/").Resolve(os.TempDir()), "/tmp"}
}

// IsTemp reports whether dir is a temporary folder that commands share with the user. It needs p to be resolved.
func (p Profile) IsTemp(dir machine.Path) bool { return slices.Contains(p.temp, dir) }

// MakerOf says whose a path in a temporary folder is. Any other path is for the profile's lists to judge, and is ByCommand.
func (p Profile) MakerOf(resolved machine.Path) Maker {
	temp := deepest(p.Writable, resolved)
	switch {
	case !p.IsTemp(temp) || deepest(p.ownTemp, resolved) != "":
		return ByCommand
	case temp == resolved:
		return ByUser
	}
	claims.Lock()
	defer claims.Unlock()
	return makerLocked(topEntry(temp, resolved))
}

func makerLocked(entry machine.Path) Maker {
	switch id := Identify(entry); {
	case isExpectedInTemp(entry):
		return ByUser
	case id == FileID{}:
		return ByNobody
	case claims.changing[entry] > 0, readLink(claimOf(entry)) == claimText(id) && IsOurs(recordsIn(entry.Dir())):
		return ByCommand
	default:
		return ByUser
	}
}

func isExpectedInTemp(entry machine.Path) bool {
	return slices.ContainsFunc(expectedInTemp, func(pattern string) bool {
		matched, _ := filepath.Match(pattern, fold(entry.Base()))
		return matched
	})
}

// Claiming calls change, which makes, replaces or removes these paths for a command or a file tool.
// What that leaves at the top of a temporary folder is then ByCommand, unless it was the user's.
func (p Profile) Claiming(change func() error, paths ...machine.Path) error {
	var entries []machine.Path
	for _, path := range paths {
		if entry := p.claimedWith(path); entry != "" && !slices.Contains(entries, entry) && beginChange(entry) {
			entries = append(entries, entry)
		}
	}
	err := change()
	for _, entry := range entries {
		endChange(entry, err == nil)
	}
	return err
}

// claimedWith returns the entry at the top of a temporary folder that a change of path makes or replaces, if there is one.
func (p Profile) claimedWith(path machine.Path) machine.Path {
	if p.disabled && path != "" && exists(claimOf(path)) { // so that undo leaves a file whose it was
		return path
	}
	temp := deepest(p.temp, path)
	if temp == "" || temp == path || deepest(p.projects, path) != "" || deepest(p.ownTemp, path) != "" {
		return ""
	}
	if entry := topEntry(temp, path); entry == path || !exists(entry) {
		return entry
	}
	return ""
}

func beginChange(entry machine.Path) bool {
	claims.Lock()
	defer claims.Unlock()
	if makerLocked(entry) == ByUser {
		return false
	}
	claims.changing[entry]++
	return true
}

func endChange(entry machine.Path, changed bool) {
	claims.Lock()
	defer claims.Unlock()
	if claims.changing[entry]--; claims.changing[entry] == 0 {
		delete(claims.changing, entry)
	}
	claim := claimOf(entry)
	if !changed || makeRecordFolder(claim.Dir()) != nil {
		return
	}
	_ = os.Remove(string(claim))
	if id := Identify(entry); id != (FileID{}) {
		_ = os.Symlink(claimText(id), string(claim))
	}
}

// MakeOwnTemp returns the TMPDIR for this project's commands, or nothing if they share no temporary folder with the user.
func (p Profile) MakeOwnTemp() (machine.Path, error) {
	for _, dir := range p.ownTemp {
		if makeRecordFolder(dir) == nil {
			return dir, nil
		} else if records := dir.Dir(); exists(records) && !IsOurs(records) {
			return "", fmt.Errorf("%s belongs to another user; have it removed, or set TMPDIR to a folder of your own", records)
		}
	}
	return "", nil // it is full or read-only
}

// makeRecordFolder makes a folder in recordsIn's, which anybody else may have been the first to make.
func makeRecordFolder(dir machine.Path) error {
	for _, dir := range []machine.Path{dir.Dir(), dir} {
		if err := os.Mkdir(string(dir), 0o700); err != nil && !errors.Is(err, fs.ErrExist) {
			return err
		} else if !IsOurs(dir) || readLink(dir) != "" {
			return fs.ErrPermission
		}
	}
	return nil
}

// shareTemp is for a copy that is still being built. The user may have opened a temporary folder by choosing it as a root.
func (p *Profile) shareTemp(dirs []machine.Path) {
	p.temp, p.ownTemp = nil, nil
	for _, dir := range dirs {
		if !slices.Contains(p.projects, dir) && !p.WritesEverywhere() {
			p.temp, p.ownTemp = append(p.temp, dir), append(p.ownTemp, ownTempIn(dir, p.Cwd))
		}
	}
}

// FindOwnTemp returns the TMPDIR that the confined commands of a project have had, if any have.
func FindOwnTemp(project machine.Path) machine.Path {
	for _, temp := range tempNames() {
		if dir := ownTempIn(FollowLinks(temp), project); IsOurs(dir.Dir()) && exists(dir) {
			return dir
		}
	}
	return ""
}

// ownTempIn keeps the path short, since that of a socket below it has to fit in 107 bytes.
func ownTempIn(temp, project machine.Path) machine.Path {
	sum := sha256.Sum256([]byte(project))
	return recordsIn(temp).Resolve(hex.EncodeToString(sum[:4]))
}

func recordsIn(temp machine.Path) machine.Path {
	return temp.Resolve("sidecar-" + strconv.Itoa(os.Geteuid()))
}

func claimOf(entry machine.Path) machine.Path {
	return recordsIn(entry.Dir()).Resolve("made").Resolve(entry.Base())
}

// claimText leaves out the device, whose number may differ after a restart.
func claimText(id FileID) string { return fmt.Sprintf("v1 %d %d", id.Inode, id.Born) }

func topEntry(temp, path machine.Path) machine.Path {
	name, _, _ := strings.Cut(path.RelativeTo(temp), "/")
	return temp.Resolve(name)
}
