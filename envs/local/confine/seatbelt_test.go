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
	}, seatbeltOptions(l, nil, sandbox.Proxied, 8080, nil))
}

func TestSeatbeltDeniesTheNamesOfSettingsAfterAllowingTheirRoot(t *testing.T) {
	options := seatbeltOptions(sandbox.Layout{{Path: "/w", Access: sandbox.CanWrite}},
		[]sandbox.NameRule{{Root: "/w", Match: "^a$"}, {Root: "/w", Match: "^b", Except: "^bc"}}, sandbox.Offline, 0, nil)
	assert.Equal(t, seatbeltBase+`(allow file-read* file-write* (subpath (param "PATH_0")))
(deny file-write* (require-all (subpath (param "PATH_0")) (regex #"^a$")))
(deny file-write* (require-all (subpath (param "PATH_0")) (regex #"^b") (require-not (regex #"^bc"))))
`, options[2])
}

func TestSeatbeltNetwork(t *testing.T) {
	offline, open := seatbeltOptions(nil, nil, sandbox.Offline, 0, nil)[1], seatbeltOptions(nil, nil, sandbox.Open, 0, nil)[1]
	assert.True(t, strings.HasPrefix(offline, "(version 1)\n(deny default)\n"))
	assert.NotContains(t, offline, "network-")
	assert.Contains(t, open, "(allow network-outbound (remote ip)")
	assert.Equal(t, strings.Count(open, "("), strings.Count(open, ")"))
}

func TestSeatbeltLetsAStoreBeLookedAtButNotRead(t *testing.T) {
	options := seatbeltOptions(sandbox.Layout{{Path: "/Users/me/.ssh", Access: sandbox.Hidden, Store: true}}, nil, sandbox.Offline, 0, nil)
	assert.Equal(t, seatbeltBase+`(deny file-read* file-write* (subpath (param "PATH_0")))
(allow file-read-metadata (subpath (param "PATH_0")))
`, options[2])
}

func TestSeatbeltAllowsOwnServersAndThenDeniesTheUsers(t *testing.T) {
	l := sandbox.Layout{{Path: "/w", Access: sandbox.CanWrite}, {Path: "/w/.git"}}
	theirs := &servers{ports: []int{5432, 8080}, sockets: []machine.Path{"/var/run/docker.sock", "/w/tmp/app.sock"}}
	options := seatbeltOptions(l, nil, sandbox.Proxied, 8080, theirs)
	assert.Equal(t, []string{"-DPATH_0=/w", "-DPATH_1=/w/.git", "-DPATH_2=/w/tmp/app.sock", "-DPATH_3=/w/tmp", "-p"}, options[:5])
	_, rules, _ := strings.Cut(options[5], "(allow system-socket (socket-domain AF_UNIX))\n")
	assert.Equal(t, `(allow network-bind network-inbound (local unix-socket (subpath (param "PATH_0"))))
(allow network-outbound (remote unix-socket (subpath (param "PATH_0"))))
(deny network-bind network-inbound (local unix-socket (subpath (param "PATH_1"))))
(deny network-outbound (remote unix-socket (subpath (param "PATH_1"))))
(deny network-outbound (remote unix-socket (subpath (param "PATH_2"))))
(deny file-write* (literal (param "PATH_2")))
(deny file-write-unlink (literal (param "PATH_3")))
(deny file-write-unlink (literal (param "PATH_0")))
(allow network-bind network-inbound (local tcp "localhost:*"))
(allow network-outbound (remote tcp "localhost:*"))
(deny network-bind network-inbound (local tcp "localhost:5432"))
(deny network-outbound (remote tcp "localhost:5432"))
(deny network-bind network-inbound (local tcp "localhost:8080"))
(deny network-outbound (remote tcp "localhost:8080"))
(allow network-outbound (remote tcp "localhost:8080"))
(allow mach-lookup (global-name "com.apple.trustd.agent"))
`, rules)
}

func TestSeatbeltAllowsTheSecurityServerOnlyWhileKeychainsAreHidden(t *testing.T) {
	profile := func(l ...sandbox.Rule) string {
		return strings.Join(seatbeltOptions(l, nil, sandbox.Proxied, 1, nil), " ")
	}
	hidden := sandbox.Rule{Path: "/Users/me/Library/Keychains", Access: sandbox.Hidden, Store: true}
	assert.Contains(t, profile(hidden), "com.apple.SecurityServer")
	assert.NotContains(t, profile(), "com.apple.SecurityServer")
	assert.NotContains(t, profile(hidden, sandbox.Rule{Path: hidden.Path + "/login.keychain-db"}), "com.apple.SecurityServer")
}

func TestNetstatsTable(t *testing.T) {
	assert.Equal(t, servers{[]int{22, 3000, 5432}, []machine.Path{"/tmp/my app/s", "/var/run/syslog"}}, parseNetstat(`Active Internet connections (including servers)
Proto Recv-Q Send-Q  Local Address          Foreign Address        (state)
tcp4       0      0  127.0.0.1.50000        127.0.0.1.5432         ESTABLISHED
tcp4       0      0  127.0.0.1.5432         *.*                    LISTEN
tcp6       0      0  ::1.5432               *.*                    LISTEN
tcp46      0      0  *.22                   *.*                    LISTEN
tcp6       0      0  fe80::1%lo0.3000       *.*                    LISTEN
udp4       0      0  *.5353                 *.*
Active LOCAL (UNIX) domain sockets
Address          Type   Recv-Q Send-Q            Inode             Conn             Refs          Nextref Addr
1f0a stream      0      0                0             2b1c                0                0
3c2d stream      0      0             4d3e                0                0                0 /tmp/my app/s
5e4f dgram       0      0             6f50                0                0                0 /var/run/syslog
`))
}
