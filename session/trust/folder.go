// Package trust keeps a repository's hooks and MCP servers from running until the user has seen that very content and said yes.
package trust

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"

	"agent-sidecar/envs"
	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/patch"
	"agent-sidecar/internal/tomlfile"
	"agent-sidecar/session/guidance"
	"agent-sidecar/session/hook"
	"agent-sidecar/session/policy"
)

const (
	// maxScript is the largest program whose content is part of what is trusted.
	maxScript = 1 << 20
	// maxShown is the largest script that the question shows.
	maxShown = 64 << 10
)

// A Folder is what one folder of a repository wants to have run. It never changes once it is pinned.
type Folder struct {
	Machine policy.Machine
	Dir     machine.Path
	// TrustedAs, if set, is the folder that stands for Dir in what the user has said.
	TrustedAs machine.Path
	Hooks     []hook.Hook
	Servers   map[string]Server
	// Broken says why files could not be read. Unsupported names what the others declare in vain.
	Broken, Unsupported []string

	// These are set by Pin.
	Digest  string
	home    machine.Path
	scripts map[machine.Path]script
}

// A script is a file that a hook or a server names as its program.
type script struct {
	sum  string
	text string // or why there is none to show
}

// Parse returns those of the folders that declare anything.
func Parse(on policy.Machine, settings []guidance.Settings) (folders []*Folder) {
	for _, s := range settings {
		f := &Folder{Machine: on, Dir: s.Dir}
		for _, file := range s.Files {
			if err := f.add(file); err != nil {
				f.Broken = append(f.Broken, err.Error())
			}
		}
		if len(f.Hooks)+len(f.Servers)+len(f.Broken)+len(f.Unsupported) > 0 {
			folders = append(folders, f)
		}
	}
	return folders
}

func (f *Folder) add(file machine.File) (err error) {
	name := string(file.Path)
	var declared hook.Declared
	switch {
	case file.Err != nil:
		return fmt.Errorf("%s: %w", name, file.Err)
	case file.Size > guidance.MaxSettingsFile:
		return fmt.Errorf("%s is larger than the limit of 1 MiB", name)
	case file.Path.Base() == ".mcp.json":
		return f.addServers(name, file.Data)
	case file.Path.Base() == "config.toml":
		var config struct {
			Hooks map[string]any `toml:"hooks"`
		}
		if _, err := tomlfile.Parse(name, file.Data, &config); err != nil {
			return err
		} else if declared, err = hook.ParseTable(name, config.Hooks); err != nil {
			return fmt.Errorf("%s: hooks.%w", name, err)
		}
	default:
		declared, err = hook.ParseFile(name, file.Data)
	}
	f.Hooks = append(f.Hooks, declared.Hooks...)
	for _, what := range declared.Unsupported {
		f.Unsupported = append(f.Unsupported, "the hook for "+what)
	}
	return err
}

// Pin reads the scripts that the folder's hooks and servers name, and works out the Digest of it all.
func (f *Folder) Pin(ctx context.Context, at *envs.Place) (err error) {
	f.home = at.Info.Home
	var paths []machine.Path
	for _, h := range f.Hooks {
		paths = append(paths, f.scriptsOf(hook.CodeOf(h.Script(), f.Dir, f.home))...)
	}
	for _, server := range f.Servers {
		paths = append(paths, f.scriptsOf(server.code(f.Dir, f.home))...)
	}
	if f.scripts, err = readScripts(ctx, at, paths); err != nil {
		return err
	}
	sums := map[string]string{}
	for path, script := range f.scripts {
		sums[path.RelativeTo(f.Dir)] = script.sum
	}
	content, err := json.Marshal(map[string]any{"hooks": f.Hooks, "servers": f.Servers, "scripts": sums, "broken": len(f.Broken)}, json.Deterministic(true))
	f.Digest = sumOf(content)
	return err
}

// scriptsOf leaves out the machine's own programs.
func (f *Folder) scriptsOf(code hook.Code) []machine.Path {
	return slices.DeleteFunc(code.Scripts, func(path machine.Path) bool { return !f.Dir.Contains(path) })
}

func readScripts(ctx context.Context, at *envs.Place, paths []machine.Path) (map[machine.Path]script, error) {
	scripts := map[machine.Path]script{}
	if len(paths) == 0 {
		return scripts, nil
	}
	slices.Sort(paths)
	files, err := at.Files.Read(ctx, slices.Compact(paths), maxScript, at.Profile)
	for _, file := range files {
		switch s := (script{sum: sumOf(file.Data), text: string(file.Data)}); {
		case file.Err != nil || file.Kind != machine.Regular:
			scripts[file.Path] = script{sum: "none", text: "(there is no such file that can be read)"}
		case file.Size > maxScript:
			scripts[file.Path] = script{sum: "large", text: "(over 1 MiB, so a change to it is not noticed)"}
		case file.Size > maxShown || patch.Binary(file.Data):
			scripts[file.Path] = script{sum: s.sum, text: fmt.Sprintf("(%d bytes, not shown)", file.Size)}
		default:
			scripts[file.Path] = s
		}
	}
	return scripts, err
}

func sumOf(data []byte) string {
	sum := sha256.Sum256(data)
	return hex.EncodeToString(sum[:16])
}

// Verify fails if one of a hook's scripts is no longer what was pinned. The agent may have edited it since the turn began.
func (f *Folder) Verify(ctx context.Context, at *envs.Place, h hook.Hook) error {
	now, err := readScripts(ctx, at, f.scriptsOf(hook.CodeOf(h.Script(), f.Dir, f.home)))
	for path, script := range now {
		if script.sum != f.scripts[path].sum {
			return fmt.Errorf("%s has changed since the user trusted it", path)
		}
	}
	return err
}

func (f *Folder) place() place { return place{f.Machine, cmp.Or(f.TrustedAs, f.Dir)} }

// HasGuards reports whether a turn could do more without the folder's hooks.
func (f *Folder) HasGuards() bool {
	return len(f.Broken) > 0 || slices.ContainsFunc(f.Hooks, hook.Hook.IsGuard)
}

// Name is as in "the hooks of devbox:/srv/app".
func (f *Folder) Name() string {
	what := "hooks and MCP servers"
	if len(f.Hooks) > 0 && len(f.Servers) == 0 {
		what = "hooks"
	} else if len(f.Hooks) == 0 && len(f.Servers) > 0 {
		what = "MCP servers"
	}
	return fmt.Sprintf("the %s of %s:%s", what, f.Machine.Environment, f.Dir)
}

// Describe returns all that the user is asked to trust. Only our own lines begin at the margin.
func (f *Folder) Describe() string {
	var text strings.Builder
	section := func(title string, entries ...string) {
		if len(entries) > 0 {
			text.WriteString("# " + strings.ReplaceAll(title, "\n", " ") + "\n")
		}
		for _, entry := range entries {
			text.WriteString("  " + strings.ReplaceAll(strings.TrimRight(strings.ReplaceAll(entry, "\r\n", "\n"), "\n"), "\n", "\n  ") + "\n")
		}
	}
	var hooks []string
	for _, h := range f.Hooks {
		hooks = append(hooks, h.Describe())
	}
	section("Hooks, which run in the sandbox", hooks...)
	for _, name := range slices.Sorted(maps.Keys(f.Servers)) {
		server := f.Servers[name]
		section(fmt.Sprintf("The MCP server %q, which %s", name, server.reach(f.Dir, f.home)), server.describe()...)
	}
	for _, path := range slices.Sorted(maps.Keys(f.scripts)) {
		section("The script "+path.RelativeTo(f.Dir), f.scripts[path].text)
	}
	section("Left out", f.LeftOut()...)
	return text.String() + "# Fingerprint " + f.Digest
}

// LeftOut says what will not run even if it is trusted.
func (f *Folder) LeftOut() []string {
	left := slices.Clone(f.Broken)
	for _, what := range f.Unsupported {
		left = append(left, what+" is not supported")
	}
	return left
}
