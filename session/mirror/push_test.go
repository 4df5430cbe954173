package mirror

import (
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agent-sidecar/envs"
	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/testrig"
)

// A meddler is a MirrorSource that lets a test come in around each Send.
type meddler struct {
	envs.MirrorSource
	before func(files []machine.PushedFile)
	// lose drops each receipt once it has come.
	lose bool
}

func (m meddler) Send(stream envs.Stream, root machine.Path, files []machine.PushedFile, hooks envs.SendHooks) func() (machine.Receipt, error) {
	m.before(files)
	await := m.MirrorSource.Send(stream, root, files, hooks)
	receipt, err := await()
	if m.lose {
		receipt, err = machine.Receipt{}, os.ErrClosed
	}
	return func() (machine.Receipt, error) { return receipt, err }
}

func TestAMirrorThatIsEmptiedBetweenTwoBatchesDeletesNothing(t *testing.T) {
	all := map[string]string{"/a": "a", "/b": "b", "/c": "c", "/d": "d"}
	p := newPair(t, testrig.Dir(t, all), testrig.Dir(t, nil))
	ends := p.sidecars[1].ends
	emptied := false
	ends.Source = meddler{MirrorSource: ends.Source, before: func(files []machine.PushedFile) {
		if len(files) > 0 && files[0].Name == "c" && !emptied {
			emptied = assert.NoError(t, os.Remove(p.there+"/a")) && assert.NoError(t, os.Remove(p.there+"/b"))
		}
	}}
	require.NoError(t, p.push(1))
	require.NoError(t, p.pull(1))

	assert.Equal(t, all, contents(p.here))
	assert.Equal(t, all, contents(p.there))
	assert.Contains(t, strings.Join(p.news, ""), "was emptied, and is filled again")
}

func TestAFileThatIsSavedWhileItIsSentIsNoConflictAfterALostReceipt(t *testing.T) {
	p := newPair(t, testrig.Dir(t, map[string]string{"keep1": "1", "keep2": "2"}), testrig.Dir(t, nil))
	require.NoError(t, p.push(0))
	save := func(text string) {
		testrig.WriteFile(t, p.here+"/saved", text)
		testrig.WriteFile(t, p.here+"/deleted", text)
	}
	save("first")
	ends := p.sidecars[0].ends
	ends.Source = meddler{MirrorSource: ends.Source, before: func([]machine.PushedFile) { save("second") }, lose: true}
	require.ErrorIs(t, p.push(0), os.ErrClosed)
	require.Equal(t, "second", contents(p.there)["/saved"])

	p.restart(0)
	save("third")
	require.NoError(t, os.Remove(p.here+"/deleted"))
	require.NoError(t, p.push(0))
	require.NoError(t, p.pull(0))

	want := map[string]string{"/keep1": "1", "/keep2": "2", "/saved": "third"}
	assert.Equal(t, want, contents(p.here))
	assert.Equal(t, want, contents(p.there))
	assert.Empty(t, p.news)
}

func TestAThreadLearnsWhichChangesAnotherHasBroughtBack(t *testing.T) {
	p := newPair(t, testrig.Dir(t, map[string]string{"keep1": "1", "keep2": "2"}), testrig.Dir(t, nil))
	require.NoError(t, p.push(0))
	var changes []machine.TreeChange
	for i, name := range []string{"/first", "/second"} {
		testrig.WriteFile(t, p.there+name, name)
		after := machine.Content{Data: []byte(name)}
		changes = append(changes, machine.TreeChange{Path: machine.Path(p.there + name), After: &machine.Version{Sum: after.Sum()}})
		require.NoError(t, p.pull(i))
	}
	assert.Equal(t, changes[1:], p.sidecars[0].TakenByOthers(p.ctx, changes))
	assert.Equal(t, changes[:1], p.sidecars[1].TakenByOthers(p.ctx, changes))
}

func TestTheOnlyFileArrivesIfItIsChangedHereAndGoneThere(t *testing.T) {
	p := newPair(t, testrig.Dir(t, map[string]string{"only": "old"}), testrig.Dir(t, nil))
	require.NoError(t, p.push(0))
	require.NoError(t, os.Remove(p.there+"/only"))
	testrig.WriteFile(t, p.here+"/only", "new")
	require.NoError(t, p.push(0))
	assert.Equal(t, map[string]string{"/only": "new"}, contents(p.there))
}
