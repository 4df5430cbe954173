package caches

import (
	"encoding/base64"
	"encoding/hex"
	"io/fs"
	"maps"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// pnpm and uv keep packages unpacked, and need a link for each file. A link takes
// a block of the disk, so of a larger store than this, a project gets only the
// packages that it mentions.
const smallStore = 200 // packages

func (s *survey) wantsAll(packages int) bool {
	return packages <= smallStore || s.words["--offline"] || s.words["--prefer-offline"]
}

// linkPnpmPackages mirrors a store in which each package has an index that lists its files by their hash.
func linkPnpmPackages(m *mirror, s *survey, theirs, ours *folder) {
	lockfiles := s.text("pnpm-lock.yaml")
	manifests := s.text("package.json", "pnpm-workspace.yaml") + s.command
	mentioned := packageWords(manifests)
	locked := map[string]bool{}
	var chosen []string
	for _, hash := range hashesIn(lockfiles) {
		locked[hash[:64]] = true
		chosen = append(chosen, "v3/files/"+hash[:2]+"/"+hash[2:]+"-index.json") // before pnpm 10
	}
	indexes, _ := fs.Glob(os.DirFS(string(theirs.path)), "v*/index/??/*.json")
	for _, index := range indexes {
		hash, id, _ := strings.Cut(path.Base(index), "-") // id is SCOPE+NAME@VERSION.json
		name, _, _ := strings.Cut(id[strings.Index(id, "+")+1:], "@")
		if locked[path.Base(path.Dir(index))+hash] || mentioned[name] || s.wantsAll(len(indexes)) {
			chosen = append(chosen, index)
		}
	}

	link := func(name string) { linkBelow(ours, name, string(theirs.path.Resolve(name))) }
	for _, index := range chosen {
		if exists(ours.path.Resolve(index)) || !m.readable(theirs.path.Resolve(index)) {
			continue
		}
		text := readText(theirs.path.Resolve(index))
		version, _, _ := strings.Cut(index, "/")
		for _, hash := range hashesIn(text) {
			for _, suffix := range []string{"", "-exec"} {
				if file := version + "/files/" + hash[:2] + "/" + hash[2:] + suffix; exists(theirs.path.Resolve(file)) {
					link(file)
				}
			}
		}
		if text != "" {
			link(index)
		}
	}
}

// linkBelow makes a link at a relative path, and the folders that lead to it.
func linkBelow(dir *folder, name, target string) {
	first, rest, deeper := strings.Cut(name, "/")
	if !deeper {
		_ = dir.link(name, target)
	} else if child, err := dir.make(first); err == nil {
		linkBelow(child, rest, target)
		_ = child.Close()
	}
}

// hashesIn returns the SHA-512 integrity values in text, in hexadecimal.
func hashesIn(text string) (hashes []string) {
	const encodedLength = 88
	for part := range strings.SplitSeq(text, "sha512-") {
		if hash, err := base64.StdEncoding.DecodeString(part[:min(len(part), encodedLength)]); err == nil && len(hash) == 64 {
			hashes = append(hashes, hex.EncodeToString(hash))
		}
	}
	return hashes
}

// linkUvArchives mirrors a store in which each wheel is unpacked in a folder with a random name.
func linkUvArchives(m *mirror, s *survey, theirs, ours *folder) {
	const archivesName, marksName = "archive-v0", ".agent-sidecar-mirrored"
	source, err := theirs.enter(archivesName)
	var available []fs.DirEntry
	if err == nil {
		defer source.Close()
		available = source.entries()
	}
	archives, err := ours.make(archivesName)
	if err != nil {
		return
	}
	defer archives.Close()
	marks, err := ours.make(marksName)
	if err != nil {
		return
	}
	defer marks.Close()

	// uv downloads an archive again if it is missing, but not if it is hollow.
	kept := names(available)
	for id := range names(marks.entries()) {
		if !kept[id] {
			archives.removeAll(id)
			marks.unlink(id)
		}
	}
	chosen := slices.Collect(maps.Keys(kept))
	if !s.wantsAll(len(available)) {
		chosen = mentionedWheels(s, source, chosen)
	}
	whole := &mirror{tool: &tool{rules: []rule{{"**", linked}}}, readable: m.readable}
	for _, id := range chosen {
		if _, present := archives.stat(id); present {
			continue
		}
		archive, err := source.enter(id)
		if err != nil {
			continue
		}
		into := &target{parent: &target{folder: archives}, name: temporaryName()}
		whole.folder(archive, into, "", 0, false)
		if _ = archive.Close(); into.folder == nil {
			return
		}
		_ = into.folder.Close()
		if whole.failed || marks.write(id, "") != nil || unix.Renameat(archives.fd(), into.name, archives.fd(), id) != nil {
			archives.removeAll(into.name)
		}
	}
}

// mentionedWheels returns the archives that uv.lock lists, those that the
// project or the command names, and what the latter depend on.
func mentionedWheels(s *survey, source *folder, ids []string) (chosen []string) {
	normal := strings.NewReplacer("-", "_", ".", "_").Replace
	locked := map[string][]string{}
	for _, match := range regexp.MustCompile(`name = "(.+)"\r?\nversion = "(.+)"`).FindAllStringSubmatch(s.text("uv.lock"), -1) {
		locked[normal(match[1])] = append(locked[normal(match[1])], match[2])
	}

	type wheel struct{ id, info string }
	unlocked := map[string][]wheel{}
	for _, id := range ids {
		archive, err := source.enter(id)
		if err != nil {
			continue
		}
		for info := range names(archive.entries()) {
			stem, ok := strings.CutSuffix(info, ".dist-info")
			name, version, _ := strings.Cut(stem, "-")
			if name = normal(strings.ToLower(name)); ok && slices.Contains(locked[name], version) {
				chosen = append(chosen, id)
			} else if ok && locked[name] == nil {
				unlocked[name] = append(unlocked[name], wheel{id, info})
			}
		}
		_ = archive.Close()
	}

	// The first three are what builds need without saying so.
	manifests := "setuptools wheel editables " + s.text("pyproject.toml", "requirements*.txt", "requirements*.in") + s.command
	requirement := regexp.MustCompile(`(?m)^Requires-Dist: *([\w.-]+)`)
	for queue := slices.Collect(maps.Keys(packageWords(manifests))); len(queue) > 0; queue = queue[1:] {
		name := normal(strings.ToLower(queue[0]))
		for _, w := range unlocked[name] {
			chosen = append(chosen, w.id)
			for _, match := range requirement.FindAllStringSubmatch(readText(source.path.Resolve(path.Join(w.id, w.info, "METADATA"))), -1) {
				queue = append(queue, match[1])
			}
		}
		delete(unlocked, name)
	}
	return chosen
}

// copyCargoRepositories copies the git repositories that the project names.
// Cargo can neither check out from links nor fetch into them.
func copyCargoRepositories(m *mirror, s *survey, theirs, ours *folder) {
	manifests := strings.ToLower(s.text("Cargo.toml", "Cargo.lock") + s.command)
	repositories, _ := fs.Glob(os.DirFS(string(theirs.path)), "git/db/*-*")
	chosen := &mirror{tool: &tool{}, readable: m.readable}
	for _, dir := range repositories {
		if name := dir[len("git/db"):strings.LastIndex(dir, "-")]; strings.Contains(manifests, strings.ToLower(name)) {
			chosen.rules = append(chosen.rules, rule{dir + "/**", copied})
		}
	}
	if len(chosen.rules) > 0 {
		chosen.folder(theirs, &target{folder: ours}, "", 0, false)
	}
}

func packageWords(text string) map[string]bool {
	set := map[string]bool{}
	for _, word := range regexp.MustCompile(`[\w.-]+`).FindAllString(text, -1) {
		set[word] = true
	}
	return set
}
