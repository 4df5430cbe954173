package execserver_test

import (
	"fmt"
	"os"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.lsp.dev/jsonrpc2"

	"agent-sidecar/envs/execproto"
	"agent-sidecar/envs/execserver"
	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/rpc"
	"agent-sidecar/internal/sandbox"
	"agent-sidecar/internal/testrig"
)

// A folder is a scratch folder, and the confinement of the requests about it.
type folder struct {
	dir      string
	confined execproto.Confined
}

func withFiles(t *testing.T, files map[string]string) (*client, folder) {
	return connect(t, newServer(t, execserver.Options{})), folder{dir: testrig.Dir(t, files)}
}

func (f folder) path(name string) machine.Path { return machine.Path(f.dir).Resolve(name) }

func (f folder) at(name string) execproto.PathParams {
	return execproto.PathParams{Path: f.path(name), Confined: f.confined}
}

func (f folder) tree(name string) execproto.TreeParams {
	return execproto.TreeParams{PathParams: f.at(name)}
}

func (f folder) write(name, text string) execproto.WriteFileParams {
	return execproto.WriteFileParams{PathParams: f.at(name), FileData: execproto.FileData{Data: []byte(text)}}
}

func (f folder) route(from, to string) execproto.Route {
	return execproto.Route{Source: f.path(from), Destination: f.path(to), Confined: f.confined}
}

func (f folder) copy(from, to string) execproto.CopyParams {
	return execproto.CopyParams{Route: f.route(from, to), Recursive: true}
}

func TestFileMethodsKeepModesAndLinks(t *testing.T) {
	c, f := withFiles(t, map[string]string{"a/script": "old"})
	require.NoError(t, os.Chmod(f.dir+"/a/script", 0o751))
	testrig.Symlink(t, "script", f.dir+"/a/link")
	testrig.Symlink(t, "nowhere", f.dir+"/a/dangling")

	must(c, execproto.FileWrite, f.write("a/link", "new"))
	must(c, execproto.FileMkdir, f.tree("x/y"))
	must(c, execproto.FileCopy, f.copy("a", "x/y/b"))
	must(c, execproto.FileRemove, f.tree("a"))
	must(c, execproto.FileRemove, f.tree("a"))

	assert.Equal(t, map[string]string{
		"x/y/b/script": "751 new", "x/y/b/link": "-> script", "x/y/b/dangling": "-> nowhere",
	}, testrig.Tree(t, f.dir))
	assert.Equal(t, "new", string(must(c, execproto.FileRead, f.at("x/y/b/link")).Data))
	assert.Equal(t, f.path("x/y/b/script"), must(c, execproto.FileCanonicalize, f.at("x/y/b/link")).Path)
	assert.Equal(t, []execproto.DirEntry{{FileName: "dangling"}, {FileName: "link", IsFile: true}, {FileName: "script", IsFile: true}},
		must(c, execproto.FileReadDir, f.at("x/y/b")).Entries)
}

func TestFileRefusalsChangeNothing(t *testing.T) {
	c, f := withFiles(t, map[string]string{"a": "a", "d/b": "b"})
	require.NoError(t, os.Link(f.dir+"/a", f.dir+"/twin"))
	testrig.Symlink(t, ".", f.dir+"/here")
	before := testrig.Tree(t, f.dir)
	strict := folder{f.dir, execproto.Confined{FollowSymlinks: new(false)}}
	type untyped = rpc.Method[map[string]any, execproto.Empty]

	for _, itself := range []string{"a", "twin", "here/a"} {
		refused(c, execproto.FileCopy, f.copy("a", itself), jsonrpc2.InvalidRequest, "itself")
	}
	refused(c, execproto.FileCopy, f.copy("d", "here/d/in"), jsonrpc2.InvalidRequest, "itself")
	refused(c, execproto.FileWrite, f.write("absent/a", ""), execproto.CodeNotFound, "no such file")
	refused(c, execproto.FileWrite, f.write("d", ""), jsonrpc2.InvalidRequest, "not a regular file")
	refused(c, execproto.FileWrite, strict.write("here/a", ""), jsonrpc2.InvalidRequest, "symbolic link")
	refused(c, execproto.FileRemove, strict.tree("here/a"), jsonrpc2.InvalidRequest, "symbolic link")
	refused(c, execproto.FileRemove, execproto.TreeParams{PathParams: f.at("d"), Recursive: new(false)}, jsonrpc2.InternalError, "not empty")
	refused(c, untyped(execproto.FileRemove), map[string]any{}, jsonrpc2.InvalidParams, "path")
	refused(c, untyped(execproto.FileWrite), map[string]any{"path": f.path("a")}, jsonrpc2.InvalidParams, "dataBase64 is missing")
	refused(c, execproto.FileWalk, execproto.WalkParams{PathParams: f.at(".")}, jsonrpc2.InvalidRequest, "1 to 50000 entries")
	assert.Equal(t, before, testrig.Tree(t, f.dir))

	require.NoError(t, syscall.Mkfifo(f.dir+"/pipe", 0o600))
	refused(c, execproto.FileRead, f.at("pipe"), jsonrpc2.InvalidRequest, "not a regular file")
	require.NoError(t, os.Truncate(f.dir+"/a", rpc.MaxMessageSize))
	refused(c, execproto.FileRead, f.at("a"), jsonrpc2.InvalidRequest, "use fs/readBlock")
}

func TestNoFileMethodGetsPastTheSandbox(t *testing.T) {
	c, f := withFiles(t, map[string]string{"ws/sub/.git/config": "", "ws/keys/secret": "key", "ws/plain/config": "", "out": ""})
	testrig.Symlink(t, "..", f.dir+"/ws/up")
	var err error
	f.confined.Sandbox, err = execproto.EncodeIntent(sandbox.Profile{
		Cwd: f.path("ws"), Writable: []machine.Path{f.path("ws")}, DenyRead: []string{f.dir + "/ws/keys/secret"},
	})
	require.NoError(t, err)
	before := testrig.Tree(t, f.dir)
	const code, denied = jsonrpc2.InternalError, "denied by the sandbox"

	refused(c, execproto.FileWrite, f.write("ws/up/out", "x"), code, denied)
	refused(c, execproto.FileMkdir, f.tree("ws/up/new"), code, denied)
	refused(c, execproto.FileOpen, execproto.OpenParams{Handle: execproto.Handle{ID: "h"}, PathParams: f.at("out"), Mode: "replace"}, code, denied)
	refused(c, execproto.FileRemove, f.tree("ws/sub"), code, denied)
	refused(c, execproto.FileCopy, f.copy("ws/keys", "ws/shown"), code, denied)
	refused(c, execproto.FileCopy, f.copy("ws/plain", "ws/sub/.git"), code, denied)
	refused(c, execproto.FileRead, f.at("ws/up/ws/keys/secret"), code, denied)
	assert.Empty(t, must(c, execproto.FileReadDir, f.at("ws/keys")).Entries)
	assert.Equal(t, before, testrig.Tree(t, f.dir))

	must(c, execproto.FileCopy, f.copy("ws/plain", "ws/copied"))
	assert.FileExists(t, f.dir+"/ws/copied/config")
}

func TestHandles(t *testing.T) {
	c, f := withFiles(t, map[string]string{"f": "old and longer"})
	h := execproto.Handle{ID: "h"}
	must(c, execproto.FileOpen, execproto.OpenParams{Handle: h, PathParams: f.at("f"), Mode: execproto.ReplaceMode})
	must(c, execproto.FileWriteBlock, execproto.WriteBlockParams{Handle: h, Offset: 2, Chunk: []byte("cd")})
	must(c, execproto.FileWriteBlock, execproto.WriteBlockParams{Handle: h, Chunk: []byte("ab")})
	must(c, execproto.FileClose, h)
	must(c, execproto.FileClose, h)
	refused(c, execproto.FileReadBlock, execproto.ReadBlockParams{Handle: h, Length: 1}, execproto.CodeNotFound, "no open handle")

	must(c, execproto.FileOpen, execproto.OpenParams{Handle: h, PathParams: f.at("f")})
	assert.Equal(t, execproto.Block{Chunk: []byte("bcd"), EOF: true}, must(c, execproto.FileReadBlock, execproto.ReadBlockParams{Handle: h, Offset: 1, Length: 9}))
	refused(c, execproto.FileReadBlock, execproto.ReadBlockParams{Handle: h, Length: 1 << 30}, jsonrpc2.InvalidRequest, "at most")
	for i := range 127 {
		must(c, execproto.FileOpen, execproto.OpenParams{Handle: execproto.Handle{ID: fmt.Sprint(i)}, PathParams: f.at("f")})
	}
	refused(c, execproto.FileOpen, execproto.OpenParams{Handle: execproto.Handle{ID: "more"}, PathParams: f.at("f")}, jsonrpc2.InvalidRequest, "at most 128")
}

func TestACommitRunsAtMostOnce(t *testing.T) {
	c, f := withFiles(t, nil)
	commit := func(id string, uploaded int) execproto.CommitParams {
		return execproto.CommitParams{CommitRef: execproto.CommitRef{ID: id}, Changes: []execproto.Change{
			{Path: f.path(id), After: &execproto.Content{Uploaded: uploaded, Data: []byte("tail")}},
		}}
	}
	must(c, execproto.FileUpload, execproto.UploadParams{CommitRef: execproto.CommitRef{ID: "large"}, Chunk: []byte("head ")})
	assert.Zero(t, must(c, execproto.FileCommit, commit("large", 5)))
	assert.Zero(t, must(c, execproto.FileCommitOutcome, execproto.CommitRef{ID: "large"}))
	refused(c, execproto.FileCommit, commit("torn", 5), jsonrpc2.InvalidRequest, "0 of 5 bytes were uploaded")

	assert.True(t, must(c, execproto.FileCommitOutcome, execproto.CommitRef{ID: "late"}).Unseen)
	assert.True(t, must(c, execproto.FileCommit, commit("late", 0)).Unseen)
	assert.Equal(t, map[string]string{"large": "644 head tail"}, testrig.Tree(t, f.dir))
}
