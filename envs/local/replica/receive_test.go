package replica

import (
	"bytes"
	"io"
	"os"
	"strings"
	"testing"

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

// push sends new files that hold their own names. meanwhile runs once all are staged.
func push(t *testing.T, root string, meanwhile func(), names ...machine.Name) []machine.PushException {
	var stream bytes.Buffer
	for _, name := range names {
		content := machine.Content{Data: []byte(name), Mode: 0o644}
		file := machine.PushedFile{Name: name, Replaces: []machine.Revision{{}}, After: content.Revision(), Size: int64(len(name)), Mode: 0o644}
		require.NoError(t, json.MarshalWrite(&stream, file))
		stream.WriteString("\n" + string(name))
	}
	receipt, err := newCatalog(machine.Path(root), nil).receive(io.MultiReader(&stream, atEnd(meanwhile)), machine.Push{MirrorID: "m", Claim: true, Aside: ".theirs"})
	require.NoError(t, err)
	assert.NoDirExists(t, root+"/"+stagingName)
	return receipt.Exceptions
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
		staged := root + "/" + stagingName + "/" + newFolders + "dir"
		require.NoError(t, os.RemoveAll(staged))
		require.NoError(t, os.Symlink(outside, staged))
		require.NoError(t, os.Mkdir(root+"/dir", 0o755))
	}, "dir/key")

	require.Len(t, exceptions, 1)
	assert.True(t, exceptions[0].Outdated)
	assert.NoFileExists(t, root+"/dir/key")
	holds(t, outside, map[string]string{"key": "private"})
}
