package rendezvous

import (
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"agent-sidecar/envs/transport/rendezvous/noise"
	"agent-sidecar/internal/testrig"
)

func TestAnIdentityFileIsPrivateAndLasts(t *testing.T) {
	dir := testrig.Dir(t, map[string]string{"other": "precious"})
	first, err := LoadIdentity(dir + "/new/key.json")
	require.NoError(t, err)
	again, err := LoadIdentity(dir + "/new/key.json")
	require.NoError(t, err)
	assert.Equal(t, first.Public(), again.Public())
	info, err := os.Stat(dir + "/new/key.json")
	require.NoError(t, err)
	assert.Equal(t, os.FileMode(0o600), info.Mode())

	_, err = LoadIdentity(dir + "/other")
	assert.ErrorContains(t, err, "is not an identity file")
	assert.Equal(t, "precious", testrig.ReadFile(t, dir+"/other"))
}

func TestRacingSidecarsPinOneKey(t *testing.T) {
	dir := testrig.Dir(t, nil)
	pinned := make([]string, 8)
	var sidecars errgroup.Group
	for i := range pinned {
		sidecars.Go(func() (err error) {
			pinned[i], err = NewKnownKey(dir, "https://relay.example", "ci").Pin(fingerprintOf(byte(i)))
			return err
		})
	}
	require.NoError(t, sidecars.Wait())
	assert.Len(t, slices.Compact(pinned), 1)

	other, err := NewKnownKey(dir, "https://relay.example", "ci-2").Pin(fingerprintOf(100))
	require.NoError(t, err)
	assert.Equal(t, fingerprintOf(100), other)
}

func TestAPinHoldsHoweverItsURLIsSpelled(t *testing.T) {
	dir := testrig.Dir(t, nil)
	for i, spellings := range [][]string{
		{"https://relay.example", "HTTPS://Relay.Example", "https://relay.example:443/", "https://relay.example.:0443", "https://me@relay.example:"},
		{"https://relay.example:8443"},
		{"https://relay.example/team", "https://relay.example//te%61m/", "https://relay.example/x/../team"},
		{"http://[::1]", "HTTP://[0:0::1]:80"},
	} {
		for j, address := range spellings {
			pinned, err := NewKnownKey(dir, address, "ci").Pin(fingerprintOf(byte(10*i + j)))
			require.NoError(t, err)
			assert.Equal(t, fingerprintOf(byte(10*i)), pinned, address)
		}
	}
}

func TestAStoredKeyOpensOrRefusesEveryKey(t *testing.T) {
	const name = "known-executors/97f960af3450a4f519874d4ceb130eb3.json"
	version1 := `{"version":1,"rendezvous":"https://relay.example","environmentId":"ci","fingerprint":"` + fingerprintOf(1) + `"}`
	pinned, err := NewKnownKey(testrig.Dir(t, map[string]string{name: version1}), "https://relay.example/", "ci").Pin(fingerprintOf(2))
	require.NoError(t, err)
	assert.Equal(t, fingerprintOf(1), pinned)

	for _, unusable := range []string{"", `{"version":1}`, strings.Replace(version1, `"version":1`, `"version":2`, 1)} {
		known := NewKnownKey(testrig.Dir(t, map[string]string{name: unusable}), "https://relay.example", "ci")
		_, err := known.Pin(fingerprintOf(1))
		require.ErrorContains(t, err, name)

		require.NoError(t, known.Replace(fingerprintOf(2)))
		pinned, err := known.Pin(fingerprintOf(1))
		require.NoError(t, err)
		assert.Equal(t, fingerprintOf(2), pinned)
	}
}

func fingerprintOf(key byte) string { return noise.PublicKey{DH: []byte{key}}.Fingerprint() }

func TestMistakesInTheTokensFile(t *testing.T) {
	const table = "[[tokens]]\nrole = 'client'\nenvironments = ['a']\n"
	const good = table + "token = '0123456789abcdef'\n"
	for text, want := range map[string]string{
		"":                           "has no [[tokens]] table",
		"version = 2\n" + good:       ":1: version: ",
		good + good:                  ":5: tokens: this token is used twice",
		table + "token = 'short'":    "at least 16 characters",
		table + "token_file = 'x'":   ":4: tokens.token_file: ",
		"[[tokens]]\nrole = 'admin'": ":2: tokens.role: must be executor or client",
	} {
		_, err := ReadGrants(testrig.Dir(t, map[string]string{"t.toml": text}) + "/t.toml")
		assert.ErrorContains(t, err, want)
	}
}
