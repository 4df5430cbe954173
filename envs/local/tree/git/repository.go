// Package git reads what the tree index needs of a repository: its packed blobs, the names
// that it tracks and its ignore rules. It writes nothing and runs no program.
// Whatever it cannot read counts as absent.
package git

import (
	"cmp"
	"crypto/sha1" //nolint:gosec // only its size
	"crypto/sha256"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"

	"agent-sidecar/internal/home"
)

// maxFile bounds the files that are read whole. The index of a million names is far smaller.
const maxFile = 512 << 20

// A Repository is safe for concurrent use, except for Update.
type Repository struct {
	top      string
	dir      string // that holds the index
	idSize   int
	packs    map[string]*Pack
	excludes *Rules

	index      fs.FileInfo
	loadNames  sync.Once
	names      []string // sorted
	namesAsked bool
}

// Open returns the repository whose .git, a folder or a file, is in top.
func Open(top string) *Repository {
	r := &Repository{top: top}
	r.Update()
	return r
}

// Top returns the folder that holds .git.
func (r *Repository) Top() string { return r.top }

// Excludes returns the rules that are in no .gitignore.
func (r *Repository) Excludes() *Rules { return r.excludes }

// Update looks at the repository again, and reports whether other files may be ignored now.
func (r *Repository) Update() (changed bool) {
	r.dir = filepath.Join(r.top, ".git")
	if target, ok := strings.CutPrefix(readText(r.dir), "gitdir:"); ok {
		r.dir = resolve(r.top, target)
	}
	common := resolve(r.dir, readText(r.dir+"/commondir"))
	config := readText(common + "/config")
	r.idSize = sha1.Size
	if setting(config, "extensions", "objectformat") == "sha256" {
		r.idSize = sha256.Size
	}
	r.updatePacks(common + "/objects")

	excludes := ParseRules(r.top, personalExcludes(config)+"\n"+readText(common+"/info/exclude"))
	changed, r.excludes = !excludes.Equal(r.excludes), excludes

	index, _ := os.Stat(r.dir + "/index")
	if r.namesAsked && !sameVersion(index, r.index) {
		names := trackedNames(r.dir, r.idSize)
		changed, r.names = changed || !slices.Equal(names, r.names), names
	}
	r.index = index
	return changed
}

func sameVersion(a, b fs.FileInfo) bool {
	if a == nil || b == nil {
		return a == b
	}
	return os.SameFile(a, b) && a.Size() == b.Size() && a.ModTime().Equal(b.ModTime())
}

func (r *Repository) updatePacks(objects string) {
	stores := []string{objects}
	for line := range strings.Lines(readText(objects + "/info/alternates")) {
		stores = append(stores, resolve(objects, line))
	}
	packs := map[string]*Pack{}
	for _, store := range stores {
		for _, path := range filesIn(store+"/pack", "*.idx") {
			pack := r.packs[path]
			if pack == nil || pack.idSize != r.idSize {
				pack = openPack(path, r.idSize)
			}
			if pack != nil {
				packs[path] = pack
			}
		}
	}
	r.packs = packs
}

// HasPacks reports whether Find can succeed. It works on nil.
func (r *Repository) HasPacks() bool { return r != nil && len(r.packs) > 0 }

// Find returns a pack that holds exactly data, or nil. Since it goes by the bytes, no filter
// or stale entry can mislead it. Loose objects do not count: nothing keeps them from being removed.
func (r *Repository) Find(data []byte) (*Pack, ID) {
	if !r.HasPacks() {
		return nil, ID{}
	}
	id := nameOf(data, r.idSize)
	if pack := r.Holder(id); pack != nil {
		return pack, id
	}
	return nil, ID{}
}

// Holder returns a pack that has the blob with that ID, or nil. It works on nil.
func (r *Repository) Holder(id ID) *Pack {
	if r == nil {
		return nil
	}
	for _, pack := range r.packs {
		if pack.has(id) {
			return pack
		}
	}
	return nil
}

// Tracks reports whether git tracks the file at path, or anything below it. It works on nil.
func (r *Repository) Tracks(path string) bool {
	if r == nil {
		return false
	}
	r.loadNames.Do(func() { r.names, r.namesAsked = trackedNames(r.dir, r.idSize), true })
	name := relative(r.top, path)
	if _, found := slices.BinarySearch(r.names, name); found {
		return true
	}
	i, _ := slices.BinarySearch(r.names, name+"/")
	return i < len(r.names) && strings.HasPrefix(r.names[i], name+"/")
}

// personalExcludes returns the text of core.excludesFile.
func personalExcludes(config string) string {
	path, _ := home.Expand(cmp.Or(setting(personalConfig()+config, "core", "excludesfile"), personalDir()+"/ignore"))
	return readText(path)
}

func personalDir() string {
	userHome, _ := os.UserHomeDir()
	return cmp.Or(os.Getenv("XDG_CONFIG_HOME"), userHome+"/.config") + "/git"
}

func personalConfig() string {
	userHome, _ := os.UserHomeDir()
	return readText(personalDir()+"/config") + "\n" + readText(userHome+"/.gitconfig") + "\n"
}

// setting returns the last value of a key. It follows no include.
func setting(config, section, key string) (value string) {
	inside := false
	for line := range strings.Lines(config) {
		line = strings.TrimSpace(line)
		if strings.HasPrefix(line, "[") {
			inside = strings.HasPrefix(strings.ToLower(line), "["+section+"]")
		} else if name, text, _ := strings.Cut(line, "="); inside && strings.EqualFold(strings.TrimSpace(name), key) {
			value = strings.Trim(text, " \t\"")
		}
	}
	return value
}

func resolve(dir, name string) string {
	if name = strings.TrimSpace(name); filepath.IsAbs(name) {
		return name
	}
	return filepath.Join(dir, name)
}

func relative(dir, path string) string { return strings.TrimPrefix(path[len(dir):], "/") }

func filesIn(dir, pattern string) (paths []string) {
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		if ok, _ := filepath.Match(pattern, entry.Name()); ok {
			paths = append(paths, filepath.Join(dir, entry.Name()))
		}
	}
	return paths
}

// openRegular returns nil for anything else, such as a pipe that would block.
func openRegular(path string) (*os.File, int64) {
	info, err := os.Stat(path)
	if err != nil || !info.Mode().IsRegular() {
		return nil, 0
	}
	file, _ := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	return file, info.Size()
}

func readFile(path string) []byte {
	file, size := openRegular(path)
	if file == nil {
		return nil
	}
	defer file.Close()
	data := make([]byte, min(size, maxFile))
	n, _ := io.ReadFull(file, data)
	return data[:n]
}

func readText(path string) string { return string(readFile(path)) }
