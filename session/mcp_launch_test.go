package session

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/thread"
)

// onEachMachine tries a server named s, which the table configures, here and on a remote.
func onEachMachine(t *testing.T, table string, try func(t *testing.T, r *rig, id string)) {
	for _, id := range []string{"local", "box"} {
		t.Run(id, func(t *testing.T) {
			r := newRig(t, fmt.Sprintf("%s%s\nenvironment_id = %q\n", unconfined, table, id), nil)
			r.addRemote("box", "", "")
			try(t, r, id)
		})
	}
}

func testServerWith(arguments string) string {
	return fmt.Sprintf("[mcp_servers.s]\nstartup_timeout_sec = 90\ncommand = %q\nargs = [%q, %s]\n", os.Args[0], mcpServerArgument, arguments)
}

func TestAServerStartsAwayFromWhatTheModelCanWrite(t *testing.T) {
	table := fmt.Sprintf("[mcp_servers.s]\nstartup_timeout_sec = 90\ncommand = 'nice'\nargs = [%q, %q]", os.Args[0], mcpServerArgument)
	onEachMachine(t, table, func(t *testing.T, r *rig, id string) {
		r.write(id+"/bin/nice", "#!/bin/sh\necho planted >&2")
		require.NoError(t, os.Chmod(r.path(id+"/bin/nice"), 0o755))
		require.NoError(t, os.Symlink(r.path(id+"/bin"), r.path("link")))
		t.Setenv("PATH", r.path(id+"/bin")+":"+r.path("link")+":"+os.Getenv("PATH"))
		r.start(thread.Update{})

		require.Empty(t, r.session.AwaitMCPServers(t.Context())[0].Error)
		assert.Contains(t, r.turn("go", use("mcp__s__where"), done()).LastResult(), "cwd=/usr")
		assert.Empty(t, eventsOf[thread.Warning](r))
	})
}

func TestAServerIsGivenTheWorkspaceAsItsRoot(t *testing.T) {
	// It speaks the protocol of 2025, asks for the roots, and ends with what it was told on its stderr.
	const script = `while read -r line; do
		id=${line#*\"id\":}; id=${id%%,*}
		case $line in
		*'"result"'*) echo "$line" >&2; exit ;;
		*'"initialize"'*'"roots"'*) echo '{"jsonrpc":"2.0","id":"r","method":"roots/list"}' ;;
		*) echo '{"jsonrpc":"2.0","id":'$id',"error":{"code":-32601,"message":"unknown"}}' ;;
		esac
	done`
	onEachMachine(t, mcpTableWithoutCwd("s", script, ""), func(t *testing.T, r *rig, id string) {
		r.start(thread.Update{})
		assert.Contains(t, r.awaitMCP("s", "failed").Error, `"uri":"`+machine.Path(r.path(id)).URI()+`"`)
	})
}

func TestAServersArgumentsCanNameTheWorkspace(t *testing.T) {
	table := testServerWith("'--in=${workspaceFolder}/src'") + "env.DATA = '${workspaceFolder}'"
	onEachMachine(t, table, func(t *testing.T, r *rig, id string) {
		r.start(thread.Update{})
		r.awaitMCP("s", "ready")
		assert.Equal(t, "--in="+r.path(id)+"/src "+r.path(id), r.turn("go", use("mcp__s__arguments"), done()).LastResult())
	})
}

func TestARelativePathNeedsACwd(t *testing.T) {
	for path, table := range map[string]string{
		".":          testServerWith("'.'"),
		"../data":    testServerWith("'--db=../data'"),
		"./lib":      testServerWith("") + "env.PYTHONPATH = './lib'",
		"./dev.db":   testServerWith("'sqlite:///./dev.db?mode=ro'"),
		"bin/server": "[mcp_servers.s]\ncommand = 'bin/server'",
	} {
		onEachMachine(t, table, func(t *testing.T, r *rig, _ string) {
			r.start(thread.Update{})
			assert.Contains(t, r.awaitMCP("s", "failed").Error, fmt.Sprintf("%q is a relative path", path))
		})
	}
	onEachMachine(t, testServerWith("'.'")+"cwd = '.'", func(t *testing.T, r *rig, id string) {
		r.start(thread.Update{})
		r.awaitMCP("s", "ready")
		assert.Contains(t, r.turn("go", use("mcp__s__where"), done()).LastResult(), "cwd="+r.path(id))
	})
}

func TestAnArgumentThatNamesAWorkspaceFileIsReported(t *testing.T) {
	onEachMachine(t, testServerWith("'@scope/package', 'dev.db'"), func(_ *testing.T, r *rig, id string) {
		r.write(id+"/dev.db", "")
		r.start(thread.Update{})
		r.awaitMCP("s", "ready")
		awaitEvent(r, func(w thread.Warning) bool { return strings.Contains(w.Message, `["dev.db"] will not name`) })
	})
}

func TestAnArgumentThatLooksLikeARelativePathIsReported(t *testing.T) {
	const (
		paths  = "'--db', 'new', 'notes.json', 'sqlite:///data/dev.db', 'src/new', "
		others = "'-y', 'pkg@1.2', 'ghcr.io/o/image', '-m', 'pkg.main', '--db', 'postgres://h/d', 'https://h/a.json?f=b.db', 'sqlite:////abs.db', 'sqlite:///:memory:'"
	)
	onEachMachine(t, testServerWith(paths+others)+"env.STATE_DIR = 'state'", func(t *testing.T, r *rig, id string) {
		r.write(id+"/src/old", "")
		r.start(thread.Update{})
		r.awaitMCP("s", "ready")
		assert.Contains(t, awaitEvent(r, func(thread.Warning) bool { return true }).Message, `["new" "notes.json" "data/dev.db" "state" "src/new"] will not name`)
	})
}
