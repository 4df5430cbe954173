package sandbox

import (
	"os"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"agent-sidecar/internal/machine"
)

// A mount shows the folder root of a disk at point.
type mount struct {
	disk        string
	root, point machine.Path
}

// mounts are those of the disks that are mounted more than once, and so give some files a second path.
type mounts []mount

// readMounts returns nothing on a system other than Linux.
func readMounts() mounts {
	table, _ := os.ReadFile("/proc/self/mountinfo")
	return parseMounts(string(table))
}

func parseMounts(table string) (all mounts) {
	unescape := strings.NewReplacer(`\040`, " ", `\011`, "\t", `\012`, "\n", `\134`, `\`).Replace
	count := map[string]int{}
	for line := range strings.Lines(table) {
		general, particular, _ := strings.Cut(line, " - ")
		fields, source := strings.Split(general, " "), strings.Split(particular, " ")
		if len(fields) < 5 || len(source) < 2 {
			continue
		}
		root := fields[3]
		if _, exported, ok := strings.Cut(source[1], ":/"); ok && strings.HasPrefix(source[0], "nfs") { // whose root is always "/"
			root = exported
		}
		all = append(all, mount{fields[2], machine.Path("/").Resolve(unescape(root)), machine.Path(unescape(fields[4]))})
		count[fields[2]]++
	}
	return slices.DeleteFunc(all, func(m mount) bool { return count[m.disk] == 1 })
}

// An alias is a second path to the file original.
type alias struct{ path, original machine.Path }

// aliases returns the other paths of what exists at path, and the mounts of anything below it.
func (all mounts) aliases(path machine.Path) (found []alias) {
	for _, own := range all {
		if !own.point.Contains(path) {
			continue
		}
		onDisk := own.root.Resolve(path.RelativeTo(own.point))
		for _, other := range all {
			var a alias
			switch {
			case other.disk != own.disk || other == own:
				continue
			case other.root.Contains(onDisk):
				a = alias{other.point.Resolve(onDisk.RelativeTo(other.root)), path}
			case onDisk.Contains(other.root):
				a = alias{other.point, path.Resolve(other.root.RelativeTo(onDisk))}
			default:
				continue
			}
			if a.path != a.original && isSameFile(a.path, a.original) { // either may lie under a later mount
				found = appendNew(found, a)
			}
		}
	}
	return found
}

func isSameFile(a, b machine.Path) bool {
	first, err := os.Lstat(string(a))
	if err != nil {
		return false
	}
	second, err := os.Lstat(string(b))
	return err == nil && os.SameFile(first, second)
}

// aliasesOf returns the second paths of some that p hides or protects.
func (p Profile) aliasesOf(all mounts, paths []machine.Path) (found []machine.Path) {
	for _, path := range paths {
		for _, a := range all.aliases(path) {
			if !p.needs(a.path) {
				found = appendNew(found, a.path)
			}
		}
	}
	return found
}

// needs reports a folder that the user works in. To hide a second mount of it is not to mean the first.
func (p Profile) needs(dir machine.Path) bool {
	return dir == "/" || dir.Contains(p.Home) || dir.Contains(p.Cwd) || slices.ContainsFunc(p.Writable, dir.Contains)
}

// writableAliases returns the second paths by which a command could write these.
func (p Profile) writableAliases(all mounts, paths []machine.Path) []machine.Path {
	return slices.DeleteFunc(p.aliasesOf(all, paths), func(path machine.Path) bool { return deepest(p.Writable, path) == "" })
}

// aliasGlobs returns globs that match the same files as these, by their second paths.
func (p Profile) aliasGlobs(all mounts, globs []string) (found []string) {
	for _, glob := range globs {
		fixed, pattern := SplitGlob(glob)
		for _, a := range all.aliases(fixed) {
			if globCovers(glob, a.original) {
				if !p.needs(a.path) {
					found = appendNew(found, QuoteGlob(a.path))
				}
			} else if rest, ok := patternBelow(pattern, a.original.RelativeTo(fixed)); ok {
				found = appendNew(found, joinGlob(a.path, rest))
			}
		}
	}
	return found
}

// patternBelow returns what is left of a pattern in the folder at a relative path.
func patternBelow(pattern, dir string) (rest string, mayMatch bool) {
	for name := range strings.SplitSeq(dir, "/") {
		first, rest, _ := strings.Cut(pattern, "/")
		if name == "." || first == "**" {
			break
		}
		if matched, _ := doublestar.Match(fold(first), fold(name)); !matched {
			return "", false
		}
		pattern = rest
	}
	return pattern, pattern != ""
}

// addAliases has what p hides, opens or protects hold under every path that this machine's mounts give it.
func (p *Profile) addAliases(all mounts) {
	for _, store := range p.aliasesOf(all, p.credentials.paths) {
		p.credentials.add(store)
	}
	p.reserved = appendNew(p.reserved, p.aliasesOf(all, p.reserved)...)
	p.ReadOnly = appendNew(p.ReadOnly, p.writableAliases(all, p.ReadOnly)...)
	p.DenyRead = appendNew(p.DenyRead, p.aliasGlobs(all, p.DenyRead)...)
	p.AllowRead = appendNew(p.AllowRead, p.aliasGlobs(all, p.AllowRead)...)
}
