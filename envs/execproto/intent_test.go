package execproto

import (
	"fmt"
	"testing"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/sandbox"
)

func codexIntent(network, entries string) jsontext.Value {
	return fmt.Appendf(nil, `{"permissions":{"type":"managed","network":%q,"file_system":{"type":"restricted","entries":[
		{"path":{"type":"special","value":{"kind":"root"}},"access":"read"}%s]}},
		"cwd":"file:///ws","workspaceRoots":["file:///ws"],"windowsSandboxLevel":"disabled","useLegacyLandlock":false}`, network, entries)
}

func TestDecodeCodexIntent(t *testing.T) {
	t.Setenv("TMPDIR", "/scratch/")
	p, err := DecodeIntent(codexIntent("restricted", `,
		{"path":{"type":"special","value":{"kind":"project_roots"}},"access":"write"},
		{"path":{"type":"special","value":{"kind":"slash_tmp"}},"access":"write"},
		{"path":{"type":"special","value":{"kind":"tmpdir"}},"access":"write"},
		{"path":{"type":"special","value":{"kind":"project_roots","subpath":".git"}},"access":"read","missing_path_behavior":"skip"},
		{"path":{"type":"path","path":"file:///a%2A"},"access":"none"},
		{"path":{"type":"glob_pattern","pattern":"**/.env"},"access":"deny"}`))
	require.NoError(t, err)
	assert.Equal(t, sandbox.Profile{
		Cwd: "/ws", Writable: []machine.Path{"/ws", "/tmp", "/scratch"}, ReadOnly: []machine.Path{"/ws/.git"}, DenyRead: []string{`/a\*`, "/ws/**/.env"},
	}, p)
}

func TestOnlyAnExplicitIntentConfinesNothing(t *testing.T) {
	for _, raw := range []string{"", "null", `{"permissions":{"type":"disabled"}}`, `{"permissions":{"type":"external","network":"enabled"}}`} {
		p, err := DecodeIntent(jsontext.Value(raw))
		require.NoError(t, err, raw)
		assert.False(t, p.Confines(), raw)
	}
	for want, raw := range map[string]jsontext.Value{
		`permissions type ""`:   jsontext.Value(`{}`),
		"unmarshal":             jsontext.Value(`"read-only"`),
		`file system type ""`:   jsontext.Value(`{"permissions":{"type":"managed","network":"enabled"}}`),
		"cannot read the root":  jsontext.Value(`{"permissions":{"type":"managed","network":"enabled","file_system":{"type":"restricted"}}}`),
		`network setting "vpn"`: codexIntent("vpn", ""),
		`access "append"`:       codexIntent("enabled", `,{"path":{"type":"path","path":"file:///a"},"access":"append"}`),
		`special path "home"`:   codexIntent("enabled", `,{"path":{"type":"special","value":{"kind":"home"}},"access":"deny"}`),
		`type "glob_pattern"`:   codexIntent("enabled", `,{"path":{"type":"glob_pattern","pattern":"*"},"access":"write"}`),
		"not a path or a glob":  codexIntent("enabled", `,{"path":{"type":"glob_pattern","pattern":"[a"},"access":"deny"}`),
	} {
		_, err := DecodeIntent(raw)
		assert.ErrorContains(t, err, want)
	}
}

func TestIntentRoundTrip(t *testing.T) {
	for _, options := range []sandbox.Options{
		{Mode: sandbox.FullAccess},
		{Mode: sandbox.ReadOnly, Cwd: "/ws", Network: sandbox.Network{Enabled: true}},
		{Mode: sandbox.WorkspaceWrite, Cwd: "/w s/[x]", DenyRead: []string{"~/.ssh", ".env", "**/*.pem"}, Backend: sandbox.Landlock},
	} {
		want := sandbox.New(options, machine.Info{Home: "/home/me", TempDirs: []machine.Path{"/tmp"}})
		raw, err := EncodeIntent(want)
		require.NoError(t, err)
		got, err := DecodeIntent(raw)
		require.NoError(t, err)
		assert.Equal(t, want, got)
	}
}
