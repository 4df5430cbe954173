package credential

import (
	"errors"
	"os"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/zalando/go-keyring"

	"agent-sidecar/internal/testrig"
)

var openAI = ID{Provider, "openai", "https://api.openai.com"}

// mockKeyring stands in for the user's own, which no test may touch.
func mockKeyring(t *testing.T, fault error) {
	t.Setenv("DBUS_SESSION_BUS_ADDRESS", "unix:path="+t.TempDir()+"/none")
	keyring.MockInitWithError(fault)
}

// getAfresh reads as a new process would.
func getAfresh(t *testing.T, dir string, id ID) (Credential, error) {
	stored, err := NewStore(dir).Read()
	require.NoError(t, err)
	return stored.Get(id)
}

func TestTheKeyringSealsWhatIsStored(t *testing.T) {
	mockKeyring(t, nil)
	dir := t.TempDir()
	store := NewStore(dir)
	place, err := store.Put(openAI, Credential{Token: "the-first-key"}, Auto)
	require.NoError(t, err)
	assert.Equal(t, Keyring, place)
	_, err = store.Change(openAI, func(c *Credential) error { c.Token += "-changed"; return nil })
	require.NoError(t, err)
	text := testrig.ReadFile(t, store.Path())
	assert.NotContains(t, text, "the-first-key")

	stored, err := NewStore(dir).Read()
	require.NoError(t, err)
	assert.Empty(t, stored.Secrets(), "the keyring is not asked before a key is needed")
	found, err := stored.Get(openAI)
	require.NoError(t, err)
	assert.Equal(t, "the-first-key-changed", found.Token)
	assert.Equal(t, []string{found.Token}, stored.Secrets())

	elsewhere := testrig.Dir(t, map[string]string{"credentials.json": strings.Replace(text, "api.openai.com", "other.test", 1)})
	_, err = getAfresh(t, elsewhere, ID{Provider, "openai", "https://other.test"})
	assert.ErrorContains(t, err, "damaged")

	_, err = store.Forget(Provider, "openai")
	require.NoError(t, err)
	_, err = keyring.Get(keyringService, stored.entries[0].KeyName)
	assert.ErrorIs(t, err, keyring.ErrNotFound)
}

func TestWithoutAKeyringTheFileIsTheOwnersAlone(t *testing.T) {
	mockKeyring(t, nil)
	dir, tracker := t.TempDir(), ID{MCPServer, "tracker", "https://tracker.test/mcp"}
	_, err := NewStore(dir).Put(tracker, Credential{Token: "sealed"}, Auto)
	require.NoError(t, err)

	mockKeyring(t, errors.New("it is locked"))
	store := NewStore(dir)
	_, err = store.Put(openAI, Credential{Token: "plain"}, Keyring)
	assert.ErrorContains(t, err, "it is locked")
	place, err := store.Put(openAI, Credential{Token: "plain"}, Auto)
	require.NoError(t, err)
	assert.Equal(t, File, place)
	info, err := os.Stat(store.Path())
	require.NoError(t, err)
	assert.Equal(t, os.FileMode(0o600), info.Mode())

	found, err := getAfresh(t, dir, openAI)
	require.NoError(t, err)
	assert.Equal(t, "plain", found.Token)
	_, err = getAfresh(t, dir, tracker)
	assert.ErrorContains(t, err, "needs the system's keyring, but the keyring said: it is locked")
}

func TestFormat1Opens(t *testing.T) {
	dir := testrig.Dir(t, map[string]string{"credentials.json": `{"version": 1, "credentials": [
		{"kind": "provider", "name": "openai", "address": "https://api.openai.com", "plain": {"token": "a-key"}}]}`})
	found, err := getAfresh(t, dir, openAI)
	require.NoError(t, err)
	assert.Equal(t, "a-key", found.Token)
}

func TestAFileThatCannotBeReadIsNotOverwritten(t *testing.T) {
	for text, cause := range map[string]string{`{"version": 2, "credentials": {}}`: "a later release", `{"version": 1, "credentials": ["a-key`: "damaged"} {
		store := NewStore(testrig.Dir(t, map[string]string{"credentials.json": text}))
		_, err := store.Put(openAI, Credential{Token: "new"}, File)
		require.ErrorContains(t, err, cause)
		assert.NotContains(t, err.Error(), "a-key")
		assert.Equal(t, text, testrig.ReadFile(t, store.Path()))
	}
}

func TestChangesTakeTurns(t *testing.T) {
	dir := t.TempDir()
	_, err := NewStore(dir).Put(openAI, Credential{}, File)
	require.NoError(t, err)
	var changing sync.WaitGroup
	for range 8 {
		changing.Go(func() {
			_, err := NewStore(dir).Change(openAI, func(c *Credential) error { c.Token += "x"; return nil })
			assert.NoError(t, err)
		})
	}
	changing.Wait()
	found, err := getAfresh(t, dir, openAI)
	require.NoError(t, err)
	assert.Equal(t, "xxxxxxxx", found.Token)
}
