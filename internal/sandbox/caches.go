package sandbox

import (
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"agent-sidecar/internal/machine"
)

// BuildCaches returns the folders that build tools need to write, for a command
// with the given variables. Folders that hold programs or settings, such as
// ~/go/bin and ~/.cargo/config.toml, are left out on purpose.
func BuildCaches(env []string) (dirs []machine.Path) {
	setting := func(name string, fallback machine.Path) machine.Path {
		value := lookup(env, name)
		if dir, err := machine.ParsePath(value); err == nil {
			return dir
		}
		return fallback
	}
	home := setting("HOME", "")
	if home == "" {
		return nil
	}
	xdg := setting("XDG_CACHE_HOME", home.Resolve(".cache"))
	cache := xdg
	if runtime.GOOS == "darwin" {
		cache = home.Resolve("Library/Caches")
	}
	goPath := home.Resolve("go")
	if list := filepath.SplitList(string(setting("GOPATH", ""))); len(list) > 0 {
		goPath = machine.Path(list[0])
	}
	cargo := setting("CARGO_HOME", home.Resolve(".cargo"))

	search := lookup(env, "PATH")
	for _, c := range []struct {
		program string // if this is installed, a missing folder is created
		dir     machine.Path
	}{
		{"go", setting("GOCACHE", cache.Resolve("go-build"))},
		{"go", setting("GOMODCACHE", goPath.Resolve("pkg/mod"))},
		{"go", goPath.Resolve("pkg/sumdb")},
		{"golangci-lint", setting("GOLANGCI_LINT_CACHE", cache.Resolve("golangci-lint"))},
		{"npm", setting("npm_config_cache", home.Resolve(".npm"))},
		{"yarn", setting("YARN_CACHE_FOLDER", cache.Resolve("yarn"))},
		{"pnpm", cache.Resolve("pnpm")},
		{"pnpm", setting("XDG_DATA_HOME", home.Resolve(".local/share")).Resolve("pnpm/store")},
		{"pip", setting("PIP_CACHE_DIR", cache.Resolve("pip"))},
		{"uv", setting("UV_CACHE_DIR", xdg.Resolve("uv"))},
		{"cargo", cargo.Resolve("registry")},
		{"cargo", cargo.Resolve("git")},
		{"mvn", home.Resolve(".m2/repository")},
		{"ccache", setting("CCACHE_DIR", cache.Resolve("ccache"))},
		{"zig", xdg.Resolve("zig")},
	} {
		if c.dir.Contains(home) || holds(c.dir, home) {
			continue // a cache variable must not open the home folder
		}
		if _, err := os.Stat(string(c.dir)); err == nil || installed(c.program, search) && os.MkdirAll(string(c.dir), 0o755) == nil {
			dirs = append(dirs, c.dir)
		}
	}
	return dirs
}

func installed(program, search string) bool {
	return slices.ContainsFunc(filepath.SplitList(search), func(dir string) bool {
		_, err := os.Stat(filepath.Join(dir, program))
		return err == nil
	})
}

func lookup(env []string, name string) string {
	for _, entry := range slices.Backward(env) {
		if key, value, _ := strings.Cut(entry, "="); key == name {
			return value
		}
	}
	return ""
}
