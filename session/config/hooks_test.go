package config

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agent-sidecar/internal/testrig"
)

func TestNoHookIsIgnoredInSilence(t *testing.T) {
	_, err := load(t, "\n[[hooks.PreToolUse]]\nmatcher = 'Bash'")
	require.ErrorContains(t, err, "config.toml:2: hooks.PreToolUse: an entry has no list of hooks")
	_, err = Load(Dirs{Config: testrig.Dir(t, map[string]string{"hooks.json": `{"hooks": {"PreToolUse": [{"hooks": [{"type": "prompt"}]}]}}`})})
	require.ErrorContains(t, err, "would allow more than you intend")

	codex, ours := testrig.Dir(t, map[string]string{"config.toml": "[[hooks.Interrupt]]\n[hooks.state.a]", "hooks.json": "{}"}), t.TempDir()
	require.NoError(t, os.Symlink(filepath.Join(codex, "config.toml"), filepath.Join(ours, "config.toml")))
	c, err := Load(Dirs{Config: ours})
	require.NoError(t, err)
	require.Len(t, c.Warnings, 2)
	assert.Contains(t, c.Warnings[0], "hooks.json do not run")
	assert.Contains(t, c.Warnings[1], "not supported: Interrupt")
}
