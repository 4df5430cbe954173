package hostfs

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
	"pgregory.net/rapid"

	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/sandbox"
	"agent-sidecar/internal/testrig"
)

func TestMain(m *testing.M) {
	syscall.Umask(0o022)
	backUp = func(from, to machine.Path) error {
		if from.Base() == "inplace" {
			return errors.ErrUnsupported
		}
		return hardLink(from, to)
	}
	if role := os.Getenv(roleVariable); role != "" {
		os.Exit(playRole(role, os.Args[1], os.Args[2]))
	}
	_ = flag.Set("rapid.seed", "1")
	_ = flag.Set("rapid.nofailfile", "true")
	testrig.Main(m)
}

func text(s string) *machine.Content { return &machine.Content{Data: []byte(s)} }

func link(target string) *machine.Content { return &machine.Content{Data: []byte(target), Link: true} }

// everyKind builds a folder for everyChange.
func everyKind(t *testing.T) machine.Path {
	dir := testrig.Dir(t, map[string]string{"script": "old\n", "inplace": "a long old text\n", "gone/only": "x", "from": "moving", "pair": "one"})
	require.NoError(t, os.Chmod(dir+"/script", 0o755))
	require.NoError(t, os.Chmod(dir+"/from", 0o600))
	require.NoError(t, os.Link(dir+"/pair", dir+"/pair-twin"))
	testrig.Symlink(t, "script", dir+"/alias")
	return machine.Path(dir)
}

func everyChange(dir machine.Path) []machine.Change {
	return []machine.Change{
		{Path: dir + "/script", Before: text("old\n").Sum(), After: text("new\n")},
		{Path: dir + "/inplace", Before: text("a long old text\n").Sum(), After: text("short\n")},
		{Path: dir + "/new/deep/file", After: text("fresh")},
		{Path: dir + "/gone/only", Before: text("x").Sum(), Prune: 1},
		{Path: dir + "/alias", Before: link("script").Sum()},
		{Path: dir + "/renamed-alias", After: link("script"), From: dir + "/alias"},
		{Path: dir + "/from", Before: text("moving").Sum(), After: text("moving")},
		{Path: dir + "/to", After: text("moved"), From: dir + "/from"},
		{Path: dir + "/pair", Before: text("one").Sum()},
		{Path: dir + "/pair-moved", After: text("one more"), From: dir + "/pair"},
	}
}

var everyResult = map[string]string{
	"script": "755 new\n", "inplace": "644 short\n", "new/deep/file": "644 fresh",
	"renamed-alias": "-> script", "from": "644 moving", "to": "600 moved", "pair-moved": "644 one more", "pair-twin": "644 one",
}

// failingAt returns a file system whose nth write fails, and a count of the writes.
func failingAt(journalDir string, n int, fail func() error) (*FS, *int) {
	f, writes := New(journalDir), new(0)
	f.fault = func() error {
		if *writes++; *writes == n {
			return fail()
		}
		return nil
	}
	return f, writes
}

func diskFull() error { return unix.ENOSPC }

func TestCommitKeepsModesAndSparesHardLinks(t *testing.T) {
	dir, journals := everyKind(t), t.TempDir()
	require.NoError(t, New(journals).Commit(everyChange(dir), sandbox.Unconfined()))
	assert.Equal(t, everyResult, testrig.Tree(t, string(dir)))
	assert.Empty(t, testrig.Tree(t, journals))
}

func TestCommitReplacesAFileInOneStepAndKeepsItsAttributes(t *testing.T) {
	dir := testrig.Dir(t, map[string]string{"f": "old"})
	attributes := unix.Setxattr(dir+"/f", "user.colour", []byte("red"), 0) == nil
	reader, err := os.Open(dir + "/f")
	require.NoError(t, err)
	defer reader.Close()

	require.NoError(t, New(t.TempDir()).Commit([]machine.Change{{Path: machine.Path(dir + "/f"), Before: text("old").Sum(), After: text("new")}}, sandbox.Unconfined()))

	seen := make([]byte, 3)
	_, err = reader.Read(seen)
	require.NoError(t, err)
	assert.Equal(t, "old", string(seen), "a reader keeps the version that it opened")
	colour, _ := sized(func(buf []byte) (int, error) { return unix.Getxattr(dir+"/f", "user.colour", buf) })
	assert.Equal(t, attributes, string(colour) == "red")
}

func TestAFaultAtAnyWriteLeavesAllOrNothing(t *testing.T) {
	failures := 0
	for n := 1; ; n++ {
		dir, journals := everyKind(t), t.TempDir()
		before := testrig.Tree(t, string(dir))
		f, writes := failingAt(journals, n, func() error { return unix.EIO })
		err := f.Commit(everyChange(dir), sandbox.Unconfined())
		if err != nil {
			failures++
			require.ErrorIs(t, err, unix.EIO)
			require.NotErrorIs(t, err, machine.ErrUncertain)
			require.Equal(t, before, testrig.Tree(t, string(dir)), "write %d", n)
		} else {
			require.Equal(t, everyResult, testrig.Tree(t, string(dir)), "write %d", n)
		}
		require.Empty(t, testrig.Tree(t, journals))
		if *writes < n {
			break
		}
	}
	assert.Greater(t, failures, 20)
}

func TestGeneratedCommitsAreAllOrNothing(t *testing.T) {
	names := []string{"a", "b", "d/c", "d/e/f", "g/h"}
	content := rapid.SampledFrom([]string{"", "x", "xy", "a longer text"})
	rapid.Check(t, func(r *rapid.T) {
		files := rapid.MapOf(rapid.SampledFrom(names), content).Draw(r, "files")
		dir := machine.Path(testrig.Dir(t, files))
		want := map[string]string{}
		var changes []machine.Change
		for i, name := range names {
			change := machine.Change{Path: dir.Resolve(name), Prune: strings.Count(name, "/")}
			old, exists := files[name]
			if exists {
				change.Before = text(old).Sum()
			}
			if rapid.Bool().Draw(r, "written") {
				change.After = text(content.Draw(r, "text"))
				want[name] = "644 " + string(change.After.Data)
			}
			if twin := fmt.Sprint("twin", i); exists && rapid.Bool().Draw(r, "linked") {
				require.NoError(r, os.Link(string(change.Path), string(dir.Resolve(twin))))
				want[twin] = "644 " + old
			}
			changes = append(changes, change)
		}
		before := testrig.Tree(r, string(dir))
		f, _ := failingAt(t.TempDir(), rapid.IntRange(1, 20).Draw(r, "failing write"), diskFull)
		if err := f.Commit(changes, sandbox.Unconfined()); err != nil {
			require.ErrorIs(r, err, unix.ENOSPC)
			want = before
		}
		require.Equal(r, want, testrig.Tree(r, string(dir)))
	})
}

func TestAFileThatChangesAtAnyMomentIsNeverOverwritten(t *testing.T) {
	for _, name := range []string{"script", "inplace", "gone/only", "to"} {
		conflicts := 0
		for n := 1; ; n++ {
			dir := everyKind(t)
			path := string(dir.Resolve(name))
			f, writes := failingAt(t.TempDir(), n, func() error { testrig.WriteFile(t, path, "the user's own text"); return nil })
			if err := f.Commit(everyChange(dir), sandbox.Unconfined()); err != nil {
				conflicts++
				require.ErrorIs(t, err, machine.ErrConflict)
				require.NoDirExists(t, string(dir)+"/new")
			}
			if *writes < n {
				break
			}
			// Only a write in the midst of an overwrite, before its truncation, can be cut.
			if got := testrig.ReadFile(t, path); name != "inplace" || got != "the us" {
				require.Equal(t, "the user's own text", got, "%s at write %d", name, n)
			}
		}
		assert.Greater(t, conflicts, 5, name)
	}
}

func TestCommitRefuses(t *testing.T) {
	tests := map[string]struct {
		change machine.Change
		want   error
	}{
		"a changed file":      {machine.Change{Path: "/script", Before: text("other").Sum(), After: text("x")}, machine.ErrConflict},
		"an existing file":    {machine.Change{Path: "/script", After: text("x")}, machine.ErrConflict},
		"a vanished file":     {machine.Change{Path: "/absent", Before: text("x").Sum()}, machine.ErrConflict},
		"a link for a file":   {machine.Change{Path: "/alias", Before: text("old\n").Sum(), After: text("x")}, machine.ErrConflict},
		"a link for a folder": {machine.Change{Path: "/here/x", After: text("x")}, machine.ErrConflict},
		"a folder":            {machine.Change{Path: "/gone", After: text("x")}, ErrNotRegular},
		"below a file":        {machine.Change{Path: "/script/x", After: text("x")}, unix.ENOTDIR},
		"a git folder":        {machine.Change{Path: "/.git/config", After: text("x")}, sandbox.ErrDenied},
		"a way out":           {machine.Change{Path: "/up/x", After: text("x")}, sandbox.ErrDenied},
		"a huge file":         {machine.Change{Path: "/x", After: &machine.Content{Data: make([]byte, machine.MaxFileSize+1)}}, machine.ErrTooLarge},
		"one file twice":      {machine.Change{Path: "/first/file", After: text("x")}, Misuse("one commit names a file twice")},
	}
	for name, test := range tests {
		t.Run(name, func(t *testing.T) {
			dir := everyKind(t)
			testrig.Symlink(t, ".", string(dir)+"/here")
			testrig.Symlink(t, testrig.Dir(t, nil), string(dir)+"/up")
			before := testrig.Tree(t, string(dir))
			test.change.Path = dir + test.change.Path
			changes := []machine.Change{{Path: dir + "/first/file", After: text("x")}, test.change}
			require.ErrorIs(t, New(t.TempDir()).Commit(changes, sandbox.Profile{Writable: []machine.Path{dir}}), test.want)
			assert.Equal(t, before, testrig.Tree(t, string(dir)))
		})
	}
}

func TestAFolderSwappedForALinkRedirectsNothing(t *testing.T) {
	for n := 1; ; n++ {
		dir := testrig.Dir(t, map[string]string{"src/config": "old", ".git/config": "old"})
		f, writes := failingAt(t.TempDir(), n, func() error {
			require.NoError(t, os.Rename(dir+"/src", dir+"/aside"))
			return os.Symlink(".git", dir+"/src")
		})
		root := machine.Path(dir)
		_ = f.Commit([]machine.Change{
			{Path: root + "/src/config", Before: text("old").Sum(), After: text("new")},
			{Path: root + "/src/hooks/pre-commit", After: text("new")},
		}, sandbox.Profile{Writable: []machine.Path{root}})
		require.Equal(t, map[string]string{"config": "644 old"}, testrig.Tree(t, filepath.Join(dir, ".git")), "write %d", n)
		if *writes < n {
			break
		}
	}
}

func TestCommitWorksWithoutAHome(t *testing.T) {
	dir := everyKind(t)
	require.NoError(t, New("").Commit(everyChange(dir), sandbox.Unconfined()))
	assert.Equal(t, everyResult, testrig.Tree(t, string(dir)))
}

func TestAHardLinkedFileThatCannotBeReplacedIsNotOverwritten(t *testing.T) {
	dir := everyKind(t)
	require.NoError(t, os.Link(string(dir)+"/inplace", string(dir)+"/twin"))
	before := testrig.Tree(t, string(dir))
	require.ErrorContains(t, New(t.TempDir()).Commit(everyChange(dir), sandbox.Unconfined()), "it has hard links")
	assert.Equal(t, before, testrig.Tree(t, string(dir)))
}

func TestACopySparesTheHardLinksOfItsTarget(t *testing.T) {
	dir := everyKind(t)
	require.NoError(t, New("").Access(sandbox.Unconfined(), true).Copy(dir+"/from", dir+"/pair", false))
	tree := testrig.Tree(t, string(dir))
	assert.Equal(t, []string{"600 moving", "644 one"}, []string{tree["pair"], tree["pair-twin"]})
}

func TestNoOtherCommitGetsInAtAnyWrite(t *testing.T) {
	dir, f, rival := everyKind(t), New(t.TempDir()), New(t.TempDir())
	rival.lockWait = 0
	f.fault = func() error {
		assert.ErrorIs(t, rival.Commit(everyChange(dir)[:1], sandbox.Unconfined()), machine.ErrLocked)
		return nil
	}
	require.NoError(t, f.Commit(everyChange(dir), sandbox.Unconfined()))
	assert.ErrorIs(t, rival.Commit(everyChange(dir)[:1], sandbox.Unconfined()), machine.ErrConflict)
}

func BenchmarkCommitOfManyFiles(b *testing.B) {
	disk, changes := New(b.TempDir()), make([]machine.Change, 1000)
	for b.Loop() {
		dir := sandbox.FollowLinks(machine.Path(b.TempDir()))
		for i := range changes {
			changes[i] = machine.Change{Path: dir.Resolve(fmt.Sprintf("%d/%d", i/20, i)), After: &machine.Content{Data: []byte("text")}}
		}
		require.NoError(b, disk.Commit(changes, sandbox.Unconfined()))
	}
}
