package confine

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/sandbox"
	"agent-sidecar/internal/testrig"
)

func TestSeatbeltProfile(t *testing.T) {
	const name = `w") (allow default`
	ws := testrig.Dir(t, map[string]string{name + "/.git/config": "", name + "/app/.env": ""}) + "/" + name
	l, err := sandbox.New(sandbox.Options{Mode: sandbox.WorkspaceWrite, Cwd: machine.Path(ws), DenyRead: []string{"**/.env"}}, machine.Info{}).Resolve().Layout(nil)
	require.NoError(t, err)

	assert.Equal(t, []string{
		"-DPATH_0=" + ws, "-DPATH_1=" + ws + "/.git", "-DPATH_2=" + ws + "/app", "-DPATH_3=" + ws + "/app/.env",
		"-p", seatbeltBase + `(allow file-read* file-write* (subpath (param "PATH_0")))
(deny file-write-unlink (literal (param "PATH_0")))
(allow file-read* (subpath (param "PATH_1")))
(deny file-write* (subpath (param "PATH_1")))
(allow file-read* file-write* (subpath (param "PATH_2")))
(deny file-write-unlink (literal (param "PATH_2")))
(deny file-read* file-write* (subpath (param "PATH_3")))
(allow network-outbound (remote tcp "localhost:8080"))
(allow mach-lookup (global-name "com.apple.trustd.agent"))
`,
	}, seatbeltOptions(l, sandbox.Proxied, 8080))
}

func TestSeatbeltNetwork(t *testing.T) {
	offline, open := seatbeltOptions(nil, sandbox.Offline, 0)[1], seatbeltOptions(nil, sandbox.Open, 0)[1]
	assert.True(t, strings.HasPrefix(offline, "(version 1)\n(deny default)\n"))
	assert.NotContains(t, offline, "network")
	assert.Contains(t, open, "(allow network-outbound (remote ip)")
	assert.Equal(t, strings.Count(open, "("), strings.Count(open, ")"))
}

func TestSeatbeltLetsAStoreBeLookedAtButNotRead(t *testing.T) {
	options := seatbeltOptions(sandbox.Layout{{Path: "/Users/me/.ssh", Access: sandbox.Hidden, Store: true}}, sandbox.Offline, 0)
	assert.Equal(t, seatbeltBase+`(deny file-read* file-write* (subpath (param "PATH_0")))
(allow file-read-metadata (subpath (param "PATH_0")))
`, options[2])
}
