package replica

import (
	"bytes"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/go-json-experiment/json"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/testrig"
)

// atEnd calls itself when it is read, and has no content.
type atEnd func()

func (f atEnd) Read([]byte) (int, error) {
	f()
	return 0, io.EOF
}

// newFiles is the stream of a push of new files that hold their own names.
func newFiles(t *testing.T, names ...machine.Name) io.Reader {
	var stream bytes.Buffer
	for _, name := range names {
		content := machine.Content{Data: []byte(name), Mode: 0o644}
		file := machine.PushedFile{Name: name, Replaces: []machine.Revision{{}}, After: content.Revision(), Size: int64(len(name)), Mode: 0o644}
		require.NoError(t, json.MarshalWrite(&stream, file))
		stream.WriteString("\n" + string(name))
	}
	return &stream
}

// receive is like an executor of its own, since it shares nothing but the disk.
func receive(root string, push machine.Push, parts ...io.Reader) (machine.Receipt, error) {
	push.MirrorID, push.Aside = "m", ".theirs"
	return newCatalog(machine.Path(root), nil).receive(io.MultiReader(parts...), push)
}

var claim = machine.Push{Claim: true}

// push calls meanwhile once all files are staged.
func push(t *testing.T, root string, meanwhile func(), names ...machine.Name) []machine.PushException {
	receipt, err := receive(root, claim, newFiles(t, names...), atEnd(meanwhile))
	require.NoError(t, err)
	assert.Empty(t, stagings(root))
	return receipt.Exceptions
}

func stagings(root string) []string {
	found, _ := filepath.Glob(root + "/" + stagingPrefix + "*")
	return found
}

func holds(t *testing.T, root string, files map[string]string) {
	t.Helper()
	for name, want := range files {
		text, err := os.ReadFile(root + "/" + name)
		assert.NoError(t, err)
		assert.Equal(t, want, string(text))
	}
}

func TestWhatTakesTheNameOfANewFolderMeanwhileIsKept(t *testing.T) {
	root, outside := testrig.Dir(t, nil), testrig.Dir(t, nil)
	exceptions := push(t, root, func() {
		assert.NoDirExists(t, root+"/free", "nothing is placed before all has arrived")
		testrig.WriteFile(t, root+"/file", "theirs")
		testrig.WriteFile(t, root+"/folder/both", "theirs")
		require.NoError(t, os.Symlink(outside, root+"/link"))
	}, "file/a", "folder/both", "folder/sub/a", "free/a", "free/sub/a", "link/a")

	holds(t, root, map[string]string{
		"file/a": "file/a", "folder/both": "folder/both", "folder/sub/a": "folder/sub/a", "free/a": "free/a", "free/sub/a": "free/sub/a", "link/a": "link/a",
		"file.theirs": "theirs", "folder/both.theirs": "theirs",
	})
	assert.NoFileExists(t, outside+"/a")
	assert.Equal(t, []machine.PushException{
		{Name: "file/a", MovedAside: "file.theirs"}, {Name: "folder/both", MovedAside: "folder/both.theirs"}, {Name: "link/a", MovedAside: "link.theirs"},
	}, exceptions)
}

func TestANameThatTheDiskRefusesInANewFolderFailsAlone(t *testing.T) {
	root, long := testrig.Dir(t, nil), machine.Name("dir/"+strings.Repeat("m", 300))
	exceptions := push(t, root, func() {}, "dir/a", long, "dir/z")

	holds(t, root, map[string]string{"dir/a": "dir/a", "dir/z": "dir/z"})
	assert.Equal(t, []machine.PushException{{Name: long, Failure: "file name too long"}}, exceptions)
}

func TestALinkInTheStagingFolderBringsNothingIn(t *testing.T) {
	root, outside := testrig.Dir(t, nil), testrig.Dir(t, map[string]string{"key": "private"})
	exceptions := push(t, root, func() {
		staged := stagings(root)[0] + "/" + newFolders + "dir"
		require.NoError(t, os.RemoveAll(staged))
		require.NoError(t, os.Symlink(outside, staged))
		require.NoError(t, os.Mkdir(root+"/dir", 0o755))
	}, "dir/key")

	require.Len(t, exceptions, 1)
	assert.True(t, exceptions[0].Outdated)
	assert.NoFileExists(t, root+"/dir/key")
	holds(t, outside, map[string]string{"key": "private"})
}

func TestAPushOnABrokenLinkTouchesNothingOfAnother(t *testing.T) {
	root := testrig.Dir(t, map[string]string{stagingPrefix + "killed/0": "left"})
	broken := atEnd(func() {
		_, err := receive(root, claim, newFiles(t, "dir/old"), iotest.ErrReader(io.ErrClosedPipe))
		assert.ErrorIs(t, err, io.ErrClosedPipe)
	})
	receipt, err := receive(root, claim, newFiles(t, "dir/a", "top"), broken, newFiles(t, "dir/b"))

	require.NoError(t, err)
	assert.Zero(t, receipt)
	holds(t, root, map[string]string{"dir/a": "dir/a", "dir/b": "dir/b", "top": "top"})
	assert.NoFileExists(t, root+"/dir/old")
	assert.Empty(t, stagings(root))
}

func TestAFileThatIsTakenFromTheStagingHasNotArrived(t *testing.T) {
	root := testrig.Dir(t, nil)
	exceptions := push(t, root, func() {
		require.NoError(t, os.Remove(stagings(root)[0]+"/"+newFolders+"dir/a"))
	}, "dir/a", "dir/b")

	assert.Equal(t, []machine.PushException{{Name: "dir/a", Failure: "no such file or directory", Outdated: true}}, exceptions)
}

func TestNothingIsPlacedInAFolderThatIsEmptiedOrLosesItsMarkerMeanwhile(t *testing.T) {
	for _, lost := range []string{"last", markerName} {
		root := testrig.Dir(t, map[string]string{"last": "", "build/out": ""})
		_, err := receive(root, machine.Push{Claim: true, Holds: []machine.Name{"gone", "last"}}, newFiles(t, "new"), atEnd(func() { require.NoError(t, os.Remove(root+"/"+lost)) }))

		assert.ErrorIs(t, err, errStale, lost)
		assert.NoFileExists(t, root+"/new")
	}
}

func TestAPushThatIsOvertakenPlacesNothing(t *testing.T) {
	root := testrig.Dir(t, map[string]string{markerName: "m 8\n"})
	numbered := func(serial int64, parts ...io.Reader) (machine.Receipt, error) {
		return receive(root, machine.Push{Serial: serial, Base: 8}, parts...)
	}
	_, err := numbered(9, newFiles(t, "late"), atEnd(func() {
		receipt, err := numbered(10, newFiles(t, "newer"))
		require.NoError(t, err)
		assert.Equal(t, machine.Receipt{Serial: 10}, receipt)
	}))
	require.ErrorIs(t, err, errStale)
	_, err = numbered(9, newFiles(t, "late"))
	require.ErrorIs(t, err, errStale)

	assert.NoFileExists(t, root+"/late")
	holds(t, root, map[string]string{"newer": "newer", markerName: "m 10\n"})
}

func TestTwoProcessesNeverPlaceAtOnce(t *testing.T) {
	root := testrig.Dir(t, map[string]string{markerName: "m 0\n"})
	w, err := newWalker(machine.Path(root), true)
	require.NoError(t, err)
	defer w.close()
	unlock, err := w.current().advanceMarker(machine.Push{MirrorID: "m", Serial: 1})
	require.NoError(t, err)
	defer unlock()

	_, err = w.current().advanceMarker(machine.Push{MirrorID: "m", Serial: 2})
	assert.ErrorIs(t, err, machine.ErrConflict)
}
