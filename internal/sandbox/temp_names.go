package sandbox

import (
	"path/filepath"
	"slices"

	"agent-sidecar/internal/lazy"
	"agent-sidecar/internal/machine"
)

// The user's programs look for code and settings at the top of a temporary folder: Python beside the script that it
// runs, and most build tools in the folders above a project. Nobody can list what they look for.
// So the agent gets only the names here, which no program looks for.
var (
	// .txt is not among them, for CMake's sake and pip's; nor are .json and .md, in which tools and agents keep settings.
	dataEndings = []string{
		".log", ".out", ".err", ".csv", ".tsv", ".jsonl", ".diff", ".patch", ".bak", ".orig", ".pid", ".prof",
		".pdf", ".png", ".jpg", ".jpeg", ".gif", ".svg", ".tar", ".gz", ".tgz", ".zip",
	}
	// These tools do not read TMPDIR: the JVM when Mockito attaches to it, sed -i and mktemp -p.
	toolsNames = lazy.Regexp(`^(\.(java|attach)_pid\d+(\.tmp)?|sed\w{6}|tmp\.\w{10})$`)
	// Nor does Java, whose temporary files have a long random number or a UUID in their names.
	randomPart = lazy.Regexp(`[0-9]{15}|[0-9a-f]{8}-[0-9a-f]{4}-4[0-9a-f]{3}-[0-9a-f]{4}-[0-9a-f]{12}`)
	// A random name is no help with these, whose tools take every such file in a folder.
	sourceEndings = []string{".go", ".py", ".js", ".cjs", ".mjs", ".ts", ".cs", ".csproj", ".tf"}
)

// isInertName reports whether the agent may give this name to an entry at the top of a temporary folder.
func isInertName(name string) bool {
	name = fold(name)
	ending := filepath.Ext(name)
	return slices.Contains(dataEndings, ending) || toolsNames().MatchString(name) ||
		randomPart().MatchString(name) && !slices.Contains(sourceEndings, ending)
}

// CheckLink is what a symbolic link has to pass beside CheckWrite. At the top of a temporary
// folder, it would send the user's own `> /tmp/out.log` wherever it liked.
func (p Profile) CheckLink(resolved machine.Path) error {
	if temp := resolved.Dir(); p.IsTemp(temp) && deepest(p.Writable, resolved) == temp {
		return p.notInTemp(resolved, "cannot be a link")
	}
	return nil
}

// notInTemp refuses a path in a temporary folder, and names a better place.
func (p Profile) notInTemp(resolved machine.Path, why string) error {
	return denied(resolved, why+"; put it in "+string(p.ownTemp[0]))
}
