package rendezvous

import (
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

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
