package caches

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"unicode"

	"github.com/bmatcuk/doublestar/v4"
	"mvdan.cc/sh/v3/syntax"

	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/sandbox"
)

// An effect is the most that a command can do, judged by its text.
type effect int

const (
	reads  effect = iota
	writes        // but starts no build tool
	builds        // or does anything else
)

var (
	readers = strings.Fields(`: [ basename cat cd cut date dirname du echo false grep head ls nl printf pwd readlink realpath
		sleep stat tail test tr true uname wc which`)
	utilities = strings.Fields(`awk chmod cp diff find git jq ln mkdir mv rg rm rmdir sed sort tee touch uniq`)
	// With one of these arguments, find starts a program, or git a hook.
	starters = strings.Fields(`-exec -execdir am bisect commit merge pull push rebase`)
)

func effectOf(argv []string) effect {
	if len(argv) != 3 || !slices.Contains([]string{"sh", "bash", "zsh"}, filepath.Base(argv[0])) || argv[1] != "-c" && argv[1] != "-lc" {
		return effectOfCall(argv)
	}
	const longest = 16 << 10 // the parser recurses
	if len(argv[2]) > longest {
		return builds
	}
	script, err := syntax.NewParser().Parse(strings.NewReader(argv[2]), "")
	if err != nil {
		return builds
	}
	most := reads
	for node := range syntax.Preorder(script) {
		switch node := node.(type) {
		case *syntax.CallExpr:
			var words []string
			for _, word := range node.Args {
				words = append(words, word.Lit())
			}
			most = max(most, effectOfCall(words))
		case *syntax.Redirect:
			if target := node.Word.Lit(); target != os.DevNull && (node.Op != syntax.DplOut || target != "1" && target != "2") {
				most = max(most, writes)
			}
		}
	}
	return most
}

func effectOfCall(words []string) effect {
	switch {
	case len(words) == 0, slices.Contains(readers, words[0]):
		return reads
	case slices.Contains(utilities, words[0]) && !slices.ContainsFunc(words, func(word string) bool { return slices.Contains(starters, word) }):
		return writes
	default:
		return builds
	}
}

// A survey holds the hints of which tools a command uses.
type survey struct {
	command string
	words   map[string]bool // of command
	// folders holds, for each name of a file, the project's folders that have one.
	folders map[string][]machine.Path
	// again repeats the survey.
	again func() *survey
}

// newSurvey lists the command's folder, the writable folders above it, and the
// nearest folders below it and below the project's.
func newSurvey(argv []string, dir, project machine.Path, p sandbox.Profile) *survey {
	const maxFolders, maxDepth, maxEntries = 200, 3, 2000
	s := &survey{command: strings.Join(argv, " "), words: map[string]bool{}, folders: map[string][]machine.Path{}}
	s.again = func() *survey { return newSurvey(argv, dir, project, p) }
	for word := range strings.FieldsFuncSeq(s.command, func(r rune) bool { return r != '-' && !unicode.IsLetter(r) && !unicode.IsDigit(r) }) {
		s.words[word] = true
	}

	type stop struct {
		dir   machine.Path
		depth int
	}
	queue := []stop{{dir, 0}, {project, 0}}
	for above := dir.Dir(); above != "/" && above != "/tmp" && p.CheckWrite(above) == nil; above = above.Dir() {
		queue = append(queue, stop{above, maxDepth})
	}
	seen := map[machine.Path]bool{}
	for ; len(queue) > 0 && len(seen) < maxFolders; queue = queue[1:] {
		here := queue[0]
		if seen[here.dir] {
			continue
		}
		seen[here.dir] = true
		listing, err := os.OpenFile(string(here.dir), forListing, 0) // names are only hints, so a link on the way does no harm
		if err != nil {
			continue
		}
		entries, _ := listing.ReadDir(maxEntries)
		_ = listing.Close()
		for _, entry := range entries {
			name := entry.Name()
			s.folders[name] = append(s.folders[name], here.dir)
			if entry.IsDir() && here.depth < maxDepth && name[0] != '.' && !slices.Contains([]string{"node_modules", "target", "vendor", "venv"}, name) {
				queue = append(queue, stop{here.dir.Resolve(name), here.depth + 1})
			}
		}
	}
	return s
}

// text returns the joined text of the project's files whose name matches one of globs.
func (s *survey) text(globs ...string) string {
	var all strings.Builder
	for name, dirs := range s.folders {
		if !slices.ContainsFunc(globs, func(glob string) bool { return doublestar.MatchUnvalidated(glob, name) }) {
			continue
		}
		for _, path := range dirs {
			if dir, err := openFolder(path); err == nil {
				text, _ := dir.read(name)
				all.WriteString(text + "\n")
				_ = dir.Close()
			}
		}
	}
	return all.String()
}

func (s *survey) uses(t *tool) bool {
	return slices.ContainsFunc(t.programs, func(name string) bool { return s.words[name] }) ||
		slices.ContainsFunc(t.markers, func(name string) bool { return len(s.folders[name]) > 0 })
}
