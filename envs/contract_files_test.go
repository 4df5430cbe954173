package envs_test

import (
	"bytes"
	"context"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"slices"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agent-sidecar/envs"
	"agent-sidecar/envs/execproto"
	"agent-sidecar/envs/execserver"
	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/patch"
	"agent-sidecar/internal/patch/patchtest"
	"agent-sidecar/internal/rpc"
	"agent-sidecar/internal/sandbox"
	"agent-sidecar/internal/secret"
	"agent-sidecar/internal/testrig"
)

// eachFileSystem is eachEnvironment, and also an executor that has only the oldest methods.
func eachFileSystem(t *testing.T, test func(*testing.T, envs.Environment)) {
	all := map[string]opener{"plain": func(t testing.TB) envs.Environment {
		return newWire(plain(listen(t, execserver.Options{}))).connect(t)
	}}
	maps.Copy(all, ourEnvironments)
	maps.Copy(all, foreignEnvironments)
	each(t, all, test)
}

// plain hides our capabilities, and that of batched metadata.
func plain(far dialFunc) dialFunc {
	return func(ctx context.Context) (rpc.Transport, error) {
		transport, err := far(ctx)
		return &modest{Transport: transport}, err
	}
}

type modest struct {
	rpc.Transport
	greeted bool
}

func (m *modest) ReadMessage() ([]byte, error) {
	message, err := m.Transport.ReadMessage()
	if !m.greeted {
		for _, name := range []string{execproto.CanBatchReads, execproto.CanCommit, execproto.CanBatchMetadata, execproto.CanGuardHome, execproto.CanFindSecrets} {
			message = bytes.ReplaceAll(message, []byte(name), []byte("no-"+name))
		}
	}
	m.greeted = true
	return message, err
}

func text(s string) *machine.Content { return &machine.Content{Data: []byte(s)} }

func scratch(t *testing.T, files map[string]string) machine.Path {
	return machine.Path(testrig.Dir(t, files))
}

func applyPatch(ctx context.Context, env envs.Environment, dir machine.Path, text string) error {
	parsed, err := patch.Parse(text)
	if err != nil {
		return err
	}
	files, err := env.Files().Read(ctx, parsed.Paths(dir), machine.MaxFileSize, sandbox.Unconfined())
	if err != nil {
		return err
	}
	set, err := parsed.Plan(dir, files)
	if err != nil {
		return err
	}
	return env.Files().Commit(ctx, set.Changes(), sandbox.Unconfined())
}

func TestContractPatchCases(t *testing.T) {
	eachFileSystem(t, func(t *testing.T, env envs.Environment) {
		patchtest.Run(t, func(t *testing.T, dir, text string) error {
			return applyPatch(testrig.Context(t), env, machine.Path(dir), text)
		})
	})
}

func TestContractSecrets(t *testing.T) {
	eachFileSystem(t, func(t *testing.T, env envs.Environment) {
		dir := scratch(t, map[string]string{
			".env": "PORT=80\nA_TOKEN=at-the-top", "a/b/.env.local": "B_TOKEN=further-down", ".env.example": "C_TOKEN=an-example",
		})
		found, err := env.Secrets(testrig.Context(t), envs.SecretSearch{Roots: []machine.Path{dir, dir + "/missing"}, Folders: envs.FullSearch}, sandbox.Unconfined())
		require.NoError(t, err)
		assert.Subset(t, found, []secret.Value{{Name: "A_TOKEN", Text: "at-the-top"}, {Name: "B_TOKEN", Text: "further-down"}})
		assert.NotContains(t, found, secret.Value{Name: "C_TOKEN", Text: "an-example"})
	})
}

func TestContractSecretsOfTheWholeRepository(t *testing.T) {
	eachFileSystem(t, func(t *testing.T, env envs.Environment) {
		dir := scratch(t, map[string]string{
			".env": "A_TOKEN=outside-it", "repo/.git/HEAD": "", "repo/web/index.js": "",
			"repo/.env": "A_TOKEN=at-the-top", "repo/api/.env": "A_TOKEN=a-sibling", "repo/vendor/.env": "A_TOKEN=in-vendor",
		})
		found, err := env.Secrets(testrig.Context(t), envs.SecretSearch{Roots: []machine.Path{dir + "/repo/web"}, Folders: envs.FullSearch}, sandbox.Unconfined())
		require.NoError(t, err)
		assert.Subset(t, found, []secret.Value{{Name: "A_TOKEN", Text: "at-the-top"}, {Name: "A_TOKEN", Text: "a-sibling"}, {Name: "A_TOKEN", Text: "in-vendor"}})
		assert.NotContains(t, found, secret.Value{Name: "A_TOKEN", Text: "outside-it"})
	})
}

func TestContractRead(t *testing.T) {
	eachFileSystem(t, func(t *testing.T, env envs.Environment) {
		const odd = "a b%#?é"
		dir := scratch(t, map[string]string{"real/file": "0123456789", odd: "\xff\x00", "empty": ""})
		testrig.Symlink(t, "real", string(dir)+"/alias")
		testrig.Symlink(t, "file", string(dir)+"/real/link")
		require.NoError(t, syscall.Mkfifo(string(dir)+"/pipe", 0o600))
		want := []machine.File{
			{Path: "/real/file", Resolved: "/real/file", Kind: machine.Regular, Size: 10, Data: []byte("0123")},
			{Path: "/" + odd, Resolved: "/" + odd, Kind: machine.Regular, Size: 2, Data: []byte("\xff\x00")},
			{Path: "/empty", Resolved: "/empty", Kind: machine.Regular},
			{Path: "/alias/link", Resolved: "/real/file", Kind: machine.Regular, Size: 10, Data: []byte("0123"), Link: &machine.Link{At: dir + "/real/link"}},
			{Path: "/alias/x/y/absent", Resolved: "/real/x/y/absent", Kind: machine.Missing, MissingDirs: 2},
			{Path: "/empty/below", Resolved: "/empty/below", Kind: machine.Missing},
			{Path: "/real", Resolved: "/real", Kind: machine.Directory},
			{Path: "/pipe", Resolved: "/pipe", Kind: machine.Special},
		}
		var paths []machine.Path
		for i := range want {
			want[i].Path, want[i].Resolved = dir+want[i].Path, dir+want[i].Resolved
			paths = append(paths, want[i].Path)
		}

		got, err := env.Files().Read(testrig.Context(t), paths, 4, sandbox.Unconfined())

		require.NoError(t, err)
		for i := range got { // leave out what not every executor can tell
			file := &got[i]
			if file.Mode, file.Data = 0, append([]byte(nil), file.Data...); file.Link != nil {
				file.Link.Target = ""
			}
			if file.Kind != machine.Regular {
				file.Size = 0
			}
		}
		assert.Equal(t, want, got)
	})
}

func TestContractReadMorePathsThanOneBatch(t *testing.T) {
	eachFileSystem(t, func(t *testing.T, env envs.Environment) {
		dir := scratch(t, map[string]string{"0": "first", "1100": "last"})
		var paths []machine.Path
		for i := range 1101 {
			paths = append(paths, dir.Resolve(fmt.Sprint(i)))
		}
		files, err := env.Files().Read(testrig.Context(t), paths, 100, sandbox.Unconfined())
		require.NoError(t, err)
		assert.Equal(t, []string{"first", "", "last"}, []string{string(files[0].Data), string(files[1050].Data), string(files[1100].Data)})
	})
}

func TestContractWalk(t *testing.T) {
	eachFileSystem(t, func(t *testing.T, env envs.Environment) {
		dir := scratch(t, map[string]string{"a": "", "d/b": "", "d/e/c": "", ".git/x": ""})
		testrig.Symlink(t, testrig.Dir(t, map[string]string{"far": ""}), string(dir)+"/link")
		walk := func(limits machine.WalkLimits) (names []string, truncated bool) {
			entries, truncated, err := env.Files().Walk(testrig.Context(t), dir, limits, sandbox.Unconfined())
			require.NoError(t, err)
			for _, entry := range entries {
				names = append(names, entry.Path.RelativeTo(dir)+map[machine.Kind]string{machine.Directory: "/"}[entry.Kind])
			}
			slices.Sort(names)
			return names, truncated
		}

		names, truncated := walk(machine.WalkLimits{Depth: 1, Entries: 100})
		assert.Equal(t, []string{".git/", "a", "d/"}, names)
		assert.False(t, truncated)
		names, _ = walk(machine.WalkLimits{Depth: 2, Entries: 100, SkipHidden: true, FollowLinks: true})
		assert.Equal(t, []string{".git/", "a", "d/", "d/b", "d/e/", "link/", "link/far"}, names)
		names, truncated = walk(machine.WalkLimits{Depth: 9, Entries: 2})
		assert.Len(t, names, 2)
		assert.True(t, truncated)
		names, truncated = walk(machine.WalkLimits{Depth: 9, Entries: 100, Folders: 2})
		assert.Equal(t, []string{".git/", ".git/x", "a", "d/"}, names)
		assert.True(t, truncated)

		_, _, err := env.Files().Walk(testrig.Context(t), dir+"/absent", machine.WalkLimits{Depth: 1, Entries: 1}, sandbox.Unconfined())
		assert.ErrorIs(t, err, fs.ErrNotExist)
	})
}

func TestContractCommitChecksWhatItReplaces(t *testing.T) {
	eachFileSystem(t, func(t *testing.T, env envs.Environment) {
		dir := scratch(t, map[string]string{"a": "a", "b": "the user's"})
		before := testrig.Tree(t, string(dir))
		for _, expected := range []machine.Sum{text("b").Sum(), ""} {
			err := env.Files().Commit(testrig.Context(t), []machine.Change{
				{Path: dir + "/a", Before: text("a").Sum(), After: text("A")},
				{Path: dir + "/b", Before: expected, After: text("B")},
			}, sandbox.Unconfined())
			require.ErrorIs(t, err, machine.ErrConflict)
			assert.Equal(t, before, testrig.Tree(t, string(dir)))
		}
	})
}

func TestContractALateFailureTakesEverythingBack(t *testing.T) {
	eachFileSystem(t, func(t *testing.T, env envs.Environment) {
		dir := scratch(t, map[string]string{"edited": "a", "moved": "b", "script": "c"})
		require.NoError(t, os.Chmod(string(dir)+"/script", 0o755))
		before := testrig.Tree(t, string(dir))
		err := env.Files().Commit(testrig.Context(t), []machine.Change{
			{Path: dir + "/edited", Before: text("a").Sum(), After: text("A")},
			{Path: dir + "/moved", Before: text("b").Sum()},
			{Path: dir + "/new/deep/name", After: text("B"), From: dir + "/moved"},
			{Path: dir + "/script", Before: text("c").Sum()},
			{Path: dir + "/edited/below", After: text("x")},
		}, sandbox.Unconfined())
		require.ErrorContains(t, err, "/edited/below")
		require.NotErrorIs(t, err, machine.ErrUncertain)
		assert.Equal(t, before, testrig.Tree(t, string(dir)))
	})
}

func TestContractFilesObeyTheProfile(t *testing.T) {
	eachFileSystem(t, func(t *testing.T, env envs.Environment) {
		ctx := testrig.Context(t)
		top := scratch(t, map[string]string{"ws/.git/config": "", "ws/secret": "key", "ws/a": "a", "outside": ""})
		ws := top + "/ws"
		testrig.Symlink(t, "secret", string(ws)+"/innocent")
		profile := sandbox.Profile{Cwd: ws, Writable: []machine.Path{ws}, ReadOnly: []machine.Path{ws + "/.git"}, DenyRead: []string{string(ws) + "/secret"}}
		before := testrig.Tree(t, string(top))

		files, err := env.Files().Read(ctx, []machine.Path{ws + "/secret", ws + "/innocent", ws + "/a"}, 100, profile)
		require.NoError(t, err)
		assert.Error(t, files[0].Err)
		assert.Error(t, files[1].Err)
		assert.Equal(t, "a", string(files[0].Data)+string(files[1].Data)+string(files[2].Data))

		allowed := machine.Change{Path: ws + "/a", Before: text("a").Sum(), After: text("A")}
		for _, path := range []machine.Path{top + "/outside", ws + "/.git/config"} {
			require.Error(t, env.Files().Commit(ctx, []machine.Change{allowed, {Path: path, Before: text("").Sum(), After: text("x")}}, profile))
			require.Equal(t, before, testrig.Tree(t, string(top)))
		}
		require.NoError(t, env.Files().Commit(ctx, []machine.Change{allowed}, profile))
		assert.Equal(t, "A", testrig.ReadFile(t, string(ws)+"/a"))
	})
}

func TestContractLinksModesAndDenialsKeepTheirMeaning(t *testing.T) {
	eachOfOurs(t, func(t *testing.T, env envs.Environment) {
		ctx := testrig.Context(t)
		dir := scratch(t, map[string]string{"secret": "", "shown": ""})
		link := &machine.Content{Data: []byte("nowhere"), Link: true}
		require.NoError(t, env.Files().Commit(ctx, []machine.Change{
			{Path: dir + "/link", After: link},
			{Path: dir + "/script", After: &machine.Content{Data: []byte("x"), Mode: 0o750}},
		}, sandbox.Unconfined()))
		profile := sandbox.Profile{Cwd: dir, DenyRead: []string{string(dir) + "/sec*"}}

		files, err := env.Files().Read(ctx, []machine.Path{dir + "/link", dir + "/script", dir + "/secret"}, 0, profile)
		require.NoError(t, err)
		assert.Equal(t, &machine.Link{At: dir + "/link", Target: "nowhere"}, files[0].Link)
		assert.Equal(t, machine.Missing, files[0].Kind)
		assert.Equal(t, fs.FileMode(0o750), files[1].Mode)
		assert.ErrorIs(t, files[2].Err, sandbox.ErrDenied)

		entries, _, err := env.Files().Walk(ctx, dir, machine.WalkLimits{Depth: 1, Entries: 9}, profile)
		require.NoError(t, err)
		assert.Equal(t, []machine.Entry{{Path: dir + "/script", Kind: machine.Regular}, {Path: dir + "/shown", Kind: machine.Regular}}, entries)
		assert.ErrorIs(t, env.Files().Commit(ctx, []machine.Change{{Path: dir + "/link", Before: link.Sum()}}, profile), sandbox.ErrDenied)
	})
}
