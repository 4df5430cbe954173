package e2e

import (
	"os/exec"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const module = "agent-sidecar/"

// importGraph maps each of our packages to what go list gives for field, Imports or Deps.
type importGraph map[string][]string

func listImports(t *testing.T, field string) importGraph {
	t.Helper()
	output, err := exec.CommandContext(t.Context(), "go", "list", "-f", "{{.ImportPath}} {{join ."+field+` " "}}`, module+"...").Output()
	require.NoError(t, err)
	graph := importGraph{}
	for line := range strings.Lines(strings.ReplaceAll(string(output), module, "./")) {
		names := strings.Fields(line)
		graph[names[0]] = names[1:]
	}
	return graph
}

// forbid fails if pkg, or a package below it, imports a banned package or one below that.
func (g importGraph) forbid(t *testing.T, pkg, reason string, banned ...string) {
	t.Helper()
	require.Contains(t, g, pkg)
	below := func(name, root string) bool { return strings.HasPrefix(name+"/", root+"/") }
	for importer, imports := range g {
		for _, imported := range imports {
			if below(importer, pkg) && slices.ContainsFunc(banned, func(root string) bool { return below(imported, root) }) {
				assert.Fail(t, "forbidden import", "%s imports %s, but %s", importer, imported, reason)
			}
		}
	}
}

func TestImportsPointOneWay(t *testing.T) {
	all := listImports(t, "Deps")
	const layers = "imports go cmd → server → session → envs → pty"
	all.forbid(t, "./pty", layers, "./envs", "./session", "./server")
	all.forbid(t, "./envs", layers, "./session", "./server")
	all.forbid(t, "./session", layers, "./server", "./editors")
	all.forbid(t, "./envs", "envs decides nothing", "./session/policy", "./session/model", "./session/tool")
	all.forbid(t, "./editors/client", "it is a client like any other", "./session", "./server")
	all.forbid(t, "./cmd/agent-sidecar", "test code stays out of the binary", "testing", "github.com/stretchr/testify")
	if runtime.GOOS == "linux" {
		all.forbid(t, "./pty/internal/keeper", "it must take over before the libraries are initialised", "reflect", "strings", "golang.org", "github.com")
	}

	direct := listImports(t, "Imports")
	direct.forbid(t, "./session", "session knows no wire format",
		"./internal/wire", "./internal/rpc", "./envs/execproto", "go.lsp.dev", "github.com/coder/acp-go-sdk")
	direct.forbid(t, "./session", "processes start through an Environment", "./pty")
	direct.forbid(t, "./session/tool", "tools act through an Environment, after the gate",
		"os", "syscall", "path/filepath", "./pty", "./envs/local/hostfs")
}
