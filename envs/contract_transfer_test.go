package envs_test

import (
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agent-sidecar/envs"
	"agent-sidecar/envs/execserver"
	"agent-sidecar/envs/transfer"
	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/sandbox"
	"agent-sidecar/internal/testrig"
)

func endAt(env transfer.Opener, path string) transfer.End {
	return transfer.End{Machine: env, Path: machine.Path(path), Profile: sandbox.Unconfined()}
}

func planCopy(t *testing.T, from, to transfer.End, chosen ...transfer.Name) *transfer.Plan {
	t.Helper()
	plan, err := transfer.Prepare(testrig.Context(t), from, to, chosen...)
	require.NoError(t, err)
	return plan
}

func tryCopy(t *testing.T, from, to transfer.End) error {
	plan, err := transfer.Prepare(testrig.Context(t), from, to)
	if err != nil {
		return err
	}
	return plan.Run(testrig.Context(t), nil)
}

// picture describes all that is at root: modes, links' targets, and content or its hash.
func picture(t *testing.T, root string) map[string]string {
	t.Helper()
	found := map[string]string{}
	require.NoError(t, filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		require.NoError(t, err)
		info, err := entry.Info()
		require.NoError(t, err)
		content, _ := os.Readlink(path)
		if info.Mode().IsRegular() {
			if content = testrig.ReadFile(t, path); len(content) > 100 {
				content = fmt.Sprintf("%x", sha256.Sum256([]byte(content)))
			}
		}
		found[strings.TrimPrefix(path, root)] = info.Mode().String() + " " + content
		return nil
	}))
	return found
}

func writeNoise(t *testing.T, path string, size int64) {
	t.Helper()
	data, err := io.ReadAll(noise(1, size))
	require.NoError(t, err)
	testrig.WriteFile(t, path, string(data))
}

func TestACopyKeepsContentModesAndLinks(t *testing.T) {
	eachOfOurs(t, func(t *testing.T, from envs.Environment) {
		for name, open := range ourEnvironments {
			source := testrig.Dir(t, map[string]string{"a/b/c.txt": "c", "empty": "", "run.sh": "x", "bad\xff 100%\n*?": "odd", "locked/f": "f"})
			writeNoise(t, source+"/a/big", 5<<20)
			require.NoError(t, os.Mkdir(source+"/hollow", 0o750))
			require.NoError(t, os.Symlink("../a/b/../../run.sh", source+"/a/link"))
			require.NoError(t, os.Symlink("nowhere", source+"/dangling"))
			destination := testrig.Dir(t, nil) + "/new/name"
			for path, mode := range map[string]fs.FileMode{"/run.sh": 0o751, "/empty": 0o444, "/locked": 0o555} {
				require.NoError(t, os.Chmod(source+path, mode))
			}
			t.Cleanup(func() {
				_ = os.Chmod(source+"/locked", 0o755)
				_ = os.Chmod(destination+"/locked", 0o755)
			})

			plan := planCopy(t, endAt(from, source), endAt(open(t), destination))
			var sent int64
			require.NoError(t, plan.Run(testrig.Context(t), func(n int64) { sent = n }), name)
			assert.Equal(t, picture(t, source), picture(t, destination), name)
			assert.Equal(t, "6 files and 2 links, 5.2 MB", plan.Summary())
			assert.Equal(t, transfer.Size(plan.Entries), sent)
			assert.Len(t, picture(t, filepath.Dir(filepath.Dir(destination))), len(picture(t, source))+2, "nothing else is left")
		}
	})
}

func TestACopyMergesChosenFilesIntoAFolder(t *testing.T) {
	eachOfOurs(t, func(t *testing.T, env envs.Environment) {
		source := testrig.Dir(t, map[string]string{"a/same": "new", "a/unchosen": "u", "b/c/added": "added", "over-link": "file"})
		destination := testrig.Dir(t, map[string]string{"a/same": "old", "a/own": "own"})
		require.NoError(t, os.Symlink("a/own", destination+"/over-link"))
		plan := planCopy(t, endAt(env, source), endAt(env, destination), "b/c/added", "a/same", "gone/file", "over-link")
		require.NoError(t, plan.Run(testrig.Context(t), nil))
		want := testrig.Dir(t, map[string]string{"a/same": "new", "a/own": "own", "b/c/added": "added", "over-link": "file"})
		assert.Equal(t, picture(t, want), picture(t, destination))
	})
}

func TestACopyRefusesBadInputAndChangesNothing(t *testing.T) {
	eachOfOurs(t, func(t *testing.T, env envs.Environment) {
		dir := testrig.Dir(t, map[string]string{"src/sub/f": "f", "file": "x", "piped/f": "", "linked/f": "", "else/f": "mine"})
		require.NoError(t, syscall.Mkfifo(dir+"/piped/pipe", 0o600))
		for link, target := range map[string]string{"linked/sub": "../else", "alias": "src"} {
			require.NoError(t, os.Symlink(target, dir+"/"+link))
		}
		before := picture(t, dir)
		for _, c := range []struct{ from, to, why string }{
			{"missing", "new", "missing does not exist"},
			{"src", "src/sub/new", "inside it"},
			{"src", "alias/new", "inside it"},
			{"file", "file", "is the source"},
			{"file", "src", "the destination is the new name of the file, such as " + env.ID() + ":" + dir + "/src/file"},
			{"src", "file", "a folder cannot replace"},
			{"src", "linked", "linked/sub, which is a link"},
			{"file", "piped/pipe", "which is a device, a pipe or a socket"},
			{"src", "file/new", "not a directory"},
			{"piped/pipe", "new", "it is a device, a pipe or a socket"},
		} {
			require.ErrorContains(t, tryCopy(t, endAt(env, dir+"/"+c.from), endAt(env, dir+"/"+c.to)), c.why)
		}
		assert.Equal(t, before, picture(t, dir))
	})
}

// renamed is a machine under another id.
type renamed struct {
	transfer.Opener
	id string
}

func (r renamed) ID() string { return r.id }

func TestOnlyATrustedSourceSendsLinksThatLeadOut(t *testing.T) {
	eachOfOurs(t, func(t *testing.T, env envs.Environment) {
		source := testrig.Dir(t, map[string]string{"f": "f"})
		require.NoError(t, syscall.Mkfifo(source+"/pipe", 0o600))
		for link, target := range map[string]string{"up": "../file", "absolute": "/etc", "here": ".", "chain": "here/.."} {
			require.NoError(t, os.Symlink(target, source+"/"+link))
		}
		for id, want := range map[string][]string{
			"far": {"", "/f", "/here"}, "local": {"", "/f", "/here", "/up", "/absolute", "/chain"}, "near": {"", "/f", "/here", "/up", "/absolute", "/chain"},
		} {
			destination := testrig.Dir(t, nil) + "/new"
			plan := planCopy(t, endAt(renamed{env, id}, source), endAt(renamed{env, "near"}, destination))
			require.NoError(t, plan.Run(testrig.Context(t), nil))
			assert.ElementsMatch(t, want, slices.Collect(maps.Keys(picture(t, destination))), id)
			assert.Contains(t, plan.LeftOut(transfer.Special), `"pipe"`)
			assert.Equal(t, id == "far", strings.Contains(plan.LeftOut(transfer.Link), `"absolute" (to "/etc")`))
		}
	})
}

func TestADestinationRefusesAListThatLeavesItsRoot(t *testing.T) {
	eachOfOurs(t, func(t *testing.T, env envs.Environment) {
		dir := testrig.Dir(t, map[string]string{"src/f": "f"})
		before := picture(t, dir)
		for _, name := range []transfer.Name{"../out", "/out", "a/../../out", "unlisted/out", "f/out"} {
			plan := planCopy(t, endAt(env, dir+"/src"), endAt(env, dir+"/new"))
			plan.Entries = append(plan.Entries, transfer.Entry{Name: name, Kind: transfer.Folder})
			require.ErrorContains(t, plan.Run(testrig.Context(t), nil), "leaves the folder", name)
		}
		assert.Equal(t, before, picture(t, dir))
	})
}

func TestACopyObeysBothProfiles(t *testing.T) {
	eachOfOurs(t, func(t *testing.T, env envs.Environment) {
		dir := testrig.Dir(t, map[string]string{"src/f": "f", "src/private/key": "k", "repo/.git/hooks/x": "x", "work/own": ""})
		confined := func(path string) transfer.End {
			profile := sandbox.Profile{Writable: []machine.Path{machine.Path(dir + "/work")}, DenyRead: []string{dir + "/*/private"}}
			return transfer.End{Machine: env, Path: machine.Path(dir + path), Profile: profile}
		}
		before := picture(t, dir)
		require.ErrorIs(t, tryCopy(t, confined("/src/private/key"), confined("/work/key")), sandbox.ErrDenied)
		require.ErrorIs(t, tryCopy(t, confined("/src"), confined("/outside")), sandbox.ErrDenied)
		require.ErrorContains(t, tryCopy(t, confined("/repo"), confined("/work")), "is protected from writing")
		require.ErrorContains(t, tryCopy(t, endAt(env, dir+"/src"), confined("/work")), "is hidden by deny_read")
		assert.Equal(t, before, picture(t, dir))

		plan := planCopy(t, confined("/src"), confined("/work/src"))
		require.NoError(t, plan.Run(testrig.Context(t), nil))
		assert.Equal(t, 1, plan.Hidden)
		assert.Len(t, picture(t, dir+"/work/src"), 2)
	})
}

func TestACopyFailsIfEitherEndChangesMeanwhile(t *testing.T) {
	eachOfOurs(t, func(t *testing.T, env envs.Environment) {
		for changed, why := range map[string]string{"/src/b": "changed since the copy began", "/dst/a": "changed since it was read", "/dst/b": "changed since it was read"} {
			dir := testrig.Dir(t, map[string]string{"src/a": "a", "src/b": "b", "dst/a": "old"})
			plan := planCopy(t, endAt(env, dir+"/src"), endAt(env, dir+"/dst"))
			testrig.WriteFile(t, dir+changed, "the user's work")
			before := picture(t, dir)
			require.ErrorContains(t, plan.Run(testrig.Context(t), nil), why)
			assert.Equal(t, before, picture(t, dir))
		}
	})
}

func TestAnInterruptedCopyLeavesNothing(t *testing.T) {
	eachOfOurs(t, func(t *testing.T, env envs.Environment) {
		source, dir := testrig.Dir(t, nil)+"/big", testrig.Dir(t, map[string]string{"big": "old"})
		writeNoise(t, source, 20<<20)
		before := picture(t, dir)
		ctx, interrupt := context.WithCancel(testrig.Context(t))
		defer interrupt()
		err := planCopy(t, endAt(env, source), endAt(env, dir+"/big")).Run(ctx, func(int64) { interrupt() })
		require.ErrorIs(t, err, context.Canceled)
		assert.Equal(t, before, picture(t, dir))
	})
}

// A meddler sees what a machine is asked to send, and may damage it.
type meddler struct {
	transfer.Opener
	offsets []int64
	damage  bool
}

func (m *meddler) OpenStream(ctx context.Context, kind envs.StreamKind, params any, profile sandbox.Profile) (envs.Stream, error) {
	stream, err := m.Opener.OpenStream(ctx, kind, params, profile)
	if send, ok := params.(transfer.SendParams); ok && err == nil {
		if m.offsets = append(m.offsets, send.Offset); m.damage {
			stream = damaged{stream}
		}
	}
	return stream, err
}

type damaged struct{ envs.Stream }

func (d damaged) Read(buffer []byte) (int, error) {
	n, err := d.Stream.Read(buffer)
	buffer[0] ^= 1
	return n, err
}

func TestDamagedContentNeverTakesTheName(t *testing.T) {
	eachOfOurs(t, func(t *testing.T, env envs.Environment) {
		dir := testrig.Dir(t, map[string]string{"a": "new", "b": "old"})
		before := picture(t, dir)
		require.ErrorContains(t, tryCopy(t, endAt(&meddler{Opener: env, damage: true}, dir+"/a"), endAt(env, dir+"/b")), "is not what was sent")
		assert.Equal(t, before, picture(t, dir))
	})
}

func TestACopyResumesWhereItsLinkWasCut(t *testing.T) {
	source := testrig.Dir(t, map[string]string{"a/first": "1", "a/hollow": "", "z/last": "9"})
	writeNoise(t, source+"/m/big", 40<<20)
	require.NoError(t, os.Symlink("first", source+"/a/link"))
	require.NoError(t, os.Chmod(source+"/a/first", 0o400))
	for _, side := range []string{"source", "destination"} {
		w := newWire(listen(t, execserver.Options{}))
		var from, to transfer.Opener = w.connect(t), ourEnvironments["local"](t)
		if side == "destination" {
			from, to = to, from
		}
		sender, dir := &meddler{Opener: from}, testrig.Dir(t, nil)
		var cut sync.Once
		require.NoError(t, planCopy(t, endAt(sender, source), endAt(to, dir+"/new")).Run(testrig.Context(t), func(sent int64) {
			if sent > 20<<20 {
				cut.Do(func() {
					assert.NoDirExists(t, dir+"/new")
					w.cut()
				})
			}
		}), side)
		assert.Equal(t, picture(t, source), picture(t, dir+"/new"), side)
		assert.Len(t, picture(t, dir), len(picture(t, source))+1, side)
		require.Len(t, sender.offsets, 2, side)
		assert.Greater(t, sender.offsets[1], int64(10<<20), side)
	}
}
