package e2e

import (
	"go/parser"
	"go/token"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const module = "agent-sidecar/"

// importGraph maps each of our packages, named as ./path, to what go list gives for Imports or Deps.
type importGraph map[string][]string

func listImports(t *testing.T, field string) importGraph {
	t.Helper()
	output, err := exec.CommandContext(t.Context(), "go", "list", "-f", "{{.ImportPath}} {{join ."+field+` " "}}`, module+"...").Output()
	require.NoError(t, err)
	graph := importGraph{}
	for line := range strings.Lines(string(output)) {
		names := strings.Fields(strings.ReplaceAll(" "+line, " "+module, " ./"))
		graph[names[0]] = names[1:]
	}
	return graph
}

// covered reports whether one of the patterns names pkg. The pattern a is that package
// alone, a/* is every package below it, and a/... is both.
func covered(pkg string, patterns ...string) bool {
	return slices.ContainsFunc(patterns, func(pattern string) bool {
		if root, ok := strings.CutSuffix(pattern, "..."); ok {
			return strings.HasPrefix(pkg+"/", root)
		}
		if root, ok := strings.CutSuffix(pattern, "*"); ok {
			return strings.HasPrefix(pkg, root)
		}
		return pkg == pattern
	})
}

// forbid fails if one of the importers imports a banned package.
func (g importGraph) forbid(t *testing.T, importers, reason string, banned ...string) {
	t.Helper()
	g.check(t, importers, reason, func(imported string) bool { return covered(imported, banned...) })
}

// allowOnly fails if one of the importers imports any package of ours but the allowed ones and each other.
func (g importGraph) allowOnly(t *testing.T, importers, reason string, allowed ...string) {
	t.Helper()
	g.check(t, importers, reason, func(imported string) bool {
		return covered(imported, "./...") && !covered(imported, importers) && !covered(imported, allowed...)
	})
}

func (g importGraph) check(t *testing.T, importers, reason string, banned func(string) bool) {
	t.Helper()
	found := false
	for importer, imports := range g {
		if !covered(importer, importers) {
			continue
		}
		found = true
		for _, imported := range imports {
			assert.False(t, banned(imported), "%s imports %s, but %s", importer, imported, reason)
		}
	}
	assert.True(t, found, "no package matches %s", importers)
}

func TestImportsPointOneWay(t *testing.T) {
	all := listImports(t, "Deps")
	all.allowOnly(t, "./internal/...", "internal holds only what imports no layer")
	all.allowOnly(t, "./internal/thread", "every layer and client shares this vocabulary", "./internal/lazy", "./internal/machine", "./internal/sandbox")
	all.allowOnly(t, "./pty/...", "pty only runs processes", "./internal/machine")

	all.allowOnly(t, "./envs", "the contract knows no implementation and no wire format",
		"./internal/lazy", "./internal/machine", "./internal/sandbox", "./internal/secret", "./internal/thread")
	all.allowOnly(t, "./envs/local/...", "this machine is reached over no link", "./envs", "./envs/forward", "./envs/job", "./envs/transfer", "./internal/...", "./pty/...")
	all.allowOnly(t, "./envs/remote/...", "it is handed its link, and does nothing on this machine", "./envs", "./envs/execproto", "./envs/job", "./envs/transfer", "./internal/...")
	all.allowOnly(t, "./envs/...", "envs decides nothing", "./internal/...", "./pty/...")

	all.allowOnly(t, "./session/*", "the parts of a session know neither the whole nor how a machine is reached", "./envs", "./envs/forward", "./envs/job", "./envs/transfer", "./internal/...")
	all.forbid(t, "./session/*", "session knows no wire format", "./internal/rpc", "./internal/wire")
	all.allowOnly(t, "./session/...", "a session does not know who its clients are", "./envs/...", "./internal/...", "./pty/...")
	all.forbid(t, "./session", "session knows no editor protocol", "./internal/wire", "github.com/coder/acp-go-sdk")
	all.allowOnly(t, "./server/...", "the server knows no client", "./session/...", "./envs/...", "./internal/...", "./pty/...")

	all.allowOnly(t, "./editors/client/...", "it is a client like any other", "./internal/...")
	all.allowOnly(t, "./editors/console/...", "it is a client like any other", "./editors/client/...", "./internal/...")
	all.allowOnly(t, "./editors/chat/...", "it is a client like any other", "./editors/client/...", "./editors/console/...", "./internal/...")
	all.allowOnly(t, "./editors/harness/...", "the harness drives a real sidecar, and scripts only the model",
		"./editors/client/...", "./editors/console/...", "./session/model/...", "./internal/...")

	all.allowOnly(t, "./cmd/agent-sidecar-executor", "it is uploaded, and so stays small", "./cmd/internal/...", "./envs/...", "./internal/...", "./pty/...")
	all.forbid(t, "./cmd/...", "test code stays out of the binary", "testing", "github.com/stretchr/testify/...")
	if runtime.GOOS == "linux" {
		all.forbid(t, "./pty/internal/keeper", "it must take over before the libraries are initialised", "reflect", "strings", "golang.org/...", "github.com/...")
	}
}

// These rules cannot be transitive, since a Host reaches machines through envs/discover.
func TestDirectImports(t *testing.T) {
	direct := listImports(t, "Imports")
	direct.forbid(t, "./session/...", "session knows no wire format",
		"./internal/wire", "./internal/rpc", "./envs/execproto", "go.lsp.dev/...", "github.com/coder/acp-go-sdk")
	direct.allowOnly(t, "./session/...", "processes start through an Environment", "./envs", "./envs/forward", "./envs/job", "./envs/transfer", "./envs/discover", "./envs/local", "./internal/...")
	direct.forbid(t, "./session/tool", "tools act through an Environment, after the gate", "os/...", "syscall", "path/filepath")
}

func TestOnlyTheHostKnowsHowMachinesAreFound(t *testing.T) {
	files, err := filepath.Glob("../session/*.go")
	require.NoError(t, err)
	require.NotEmpty(t, files)
	for _, name := range files {
		if strings.HasSuffix(name, "_test.go") || slices.Contains([]string{"host.go", "load.go", "machines.go"}, filepath.Base(name)) {
			continue
		}
		file, err := parser.ParseFile(token.NewFileSet(), name, nil, parser.ImportsOnly)
		require.NoError(t, err)
		for _, imported := range file.Imports {
			if path := strings.Trim(imported.Path.Value, `"`); !slices.Contains([]string{module + "envs/job", module + "envs/transfer"}, path) { // they are handed theirs
				assert.NotContains(t, path, module+"envs/", "%s must get its machines from a Manager", name)
			}
		}
	}
}
