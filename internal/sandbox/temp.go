package sandbox

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"os"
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

// A Maker is whose work a file is.
type Maker int

// The kinds of Maker.
const (
	ByUser Maker = iota
	ByCommand
	ByNobody // its name at the top of the temporary folder is free
	ForUser  // that name is free too, but the user's programs may look for it
)

// IsAgents reports whether commands and file tools may make or change such a file.
func (m Maker) IsAgents() bool { return m == ByCommand || m == ByNobody }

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
	switch id, inert := Identify(entry), isInertName(entry.Base()); {
	case id == FileID{} && inert:
		return ByNobody
	case id == FileID{}:
		return ForUser
	case !inert:
		return ByUser
	case claims.changing[entry] > 0, readLink(claimOf(entry)) == claimText(id) && IsOurs(recordsIn(entry.Dir())):
		return ByCommand
	default:
		return ByUser
	}
}

// Claiming calls change, which makes, replaces or removes these paths for a command or a file tool.
// What that leaves at the top of a temporary folder is then ByCommand, unless it was the user's.
func (p Profile) Claiming(change func() error, paths ...machine.Path) error {
	var entries []machine.Path
	for _, path := range paths {
		if own := deepest(p.ownTemp, path); own != "" && !exists(own) {
			_ = makeRecordFolder(own) // or change would make it for all to read
		}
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
	if !makerLocked(entry).IsAgents() {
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

// MakeOwnTemp makes the TMPDIR for this project's commands, unless they share no temporary folder with the user.
func (p Profile) MakeOwnTemp() error {
	for _, dir := range p.ownTemp {
		if makeRecordFolder(dir) == nil {
			return nil
		} else if records := dir.Dir(); exists(records) && !IsOurs(records) {
			return fmt.Errorf("%s belongs to another user; have it removed, or set TMPDIR to a folder of your own", records)
		}
	}
	return nil // it is full or read-only
}

// OwnTemp returns what MakeOwnTemp has made.
func (p Profile) OwnTemp() machine.Path {
	if i := slices.IndexFunc(p.ownTemp, func(dir machine.Path) bool { return isOursAndNoLink(dir.Dir()) && isOursAndNoLink(dir) }); i >= 0 {
		return p.ownTemp[i]
	}
	return ""
}

// makeRecordFolder makes a folder in recordsIn's, which anybody else may have been the first to make.
func makeRecordFolder(dir machine.Path) error {
	for _, dir := range []machine.Path{dir.Dir(), dir} {
		if err := os.Mkdir(string(dir), 0o700); err != nil && !errors.Is(err, fs.ErrExist) {
			return err
		} else if !isOursAndNoLink(dir) {
			return fs.ErrPermission
		}
	}
	return nil
}

func isOursAndNoLink(dir machine.Path) bool { return IsOurs(dir) && readLink(dir) == "" }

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

// SharedTemp returns the temporary folders that p shares with the user on a machine, and the project's
// own folder in the first. It is for the sidecar, where p is not resolved. Other executors know of neither.
func (p Profile) SharedTemp(info machine.Info) (shared []machine.Path, own machine.Path) {
	if info.OwnTempName == "" {
		return nil, ""
	}
	for _, dir := range info.TempDirs {
		if slices.Contains(p.Writable, dir) && !slices.Contains(p.ReadOnly, dir.Resolve(gitName)) {
			shared = append(shared, dir)
		}
	}
	if len(shared) == 0 {
		return nil, ""
	}
	return shared, shared[0].Resolve(info.OwnTempName).Resolve(tempNameOf(p.Cwd))
}

func ownTempIn(temp, project machine.Path) machine.Path {
	return recordsIn(temp).Resolve(tempNameOf(project))
}

// tempNameOf keeps the path short, since that of a socket below it has to fit in 107 bytes.
func tempNameOf(project machine.Path) string {
	sum := sha256.Sum256([]byte(project))
	return hex.EncodeToString(sum[:4])
}

// OwnTempName names the folder that this user's commands have in each temporary folder.
func OwnTempName() string { return "sidecar-" + strconv.Itoa(os.Geteuid()) }

func recordsIn(temp machine.Path) machine.Path { return temp.Resolve(OwnTempName()) }

func claimOf(entry machine.Path) machine.Path {
	return recordsIn(entry.Dir()).Resolve("made").Resolve(entry.Base())
}

// claimText leaves out the device, whose number may differ after a restart.
func claimText(id FileID) string { return fmt.Sprintf("v1 %d %d", id.Inode, id.Born) }

func topEntry(temp, path machine.Path) machine.Path {
	name, _, _ := strings.Cut(path.RelativeTo(temp), "/")
	return temp.Resolve(name)
}
