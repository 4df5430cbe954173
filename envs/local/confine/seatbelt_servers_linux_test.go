package confine

import (
	"errors"
	"fmt"
	"net"
	"os"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/testrig"
)

// likeNetstat prints this machine's servers as macOS's netstat would.
func likeNetstat(t *testing.T) (tcp, unix string) {
	for line := range strings.Lines(testrig.ReadFile(t, "/proc/net/tcp")) {
		if fields := strings.Fields(line); fields[3] == "0A" {
			port, err := strconv.ParseUint(fields[1][len("0100007F:"):], 16, 16)
			require.NoError(t, err)
			tcp += fmt.Sprintf("tcp4       0      0  127.0.0.1.%d        *.*                    LISTEN\n", port)
		}
	}
	for _, path := range boundPaths(testrig.ReadFile(t, "/proc/net/unix")) {
		unix += fmt.Sprintf("9a1b stream      0      0 77c2                0                0                0 %s\n", path)
	}
	return tcp, unix
}

func TestTheUsersServersAreFoundOrNoneIsAllowed(t *testing.T) {
	dir := testrig.Dir(t, nil)
	port, err := net.Listen("tcp4", "127.0.0.1:0")
	require.NoError(t, err)
	defer port.Close()
	socket, err := net.Listen("unix", dir+"/old")
	require.NoError(t, err)
	defer socket.Close()
	require.NoError(t, os.Rename(dir+"/old", dir+"/new"))

	find := func(showsTCP, showsUnix bool, err error) *servers {
		return findServers(func() ([]byte, error) {
			tcp, unix := likeNetstat(t)
			return []byte(map[bool]string{true: tcp}[showsTCP] + map[bool]string{true: unix}[showsUnix]), err
		})
	}
	found := find(true, true, nil)
	require.NotNil(t, found)
	assert.Contains(t, found.ports, port.Addr().(*net.TCPAddr).Port)
	assert.Contains(t, found.sockets, machine.Path(dir+"/new"))

	assert.Nil(t, find(false, true, nil))
	assert.Nil(t, find(true, false, nil))
	assert.Nil(t, find(true, true, errors.New("it was cut short")))
}
