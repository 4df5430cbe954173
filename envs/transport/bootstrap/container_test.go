package bootstrap

import (
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agent-sidecar/internal/testrig"
)

// fakeEngine has a container web if there is a file named after the engine, and leads to a shell here.
const fakeEngine = `#!/bin/sh
case $* in
--version) echo Docker version 28 ;;
context*) echo default ;;
*inspect*) echo a warning >&2; [ -e "$0.has" ] && exec echo 0123 running web; echo No such container >&2; exit 1 ;;
*) printf '%s\n' "$@" >"$0.args"; exec sh ;;
esac
`

func dialAndClose(t *testing.T, target Target) error {
	target.Env = os.Environ()
	transport, err := target.Dial(testrig.Context(t))
	if err != nil {
		return err
	}
	return transport.Close()
}

func TestAContainerOfAnotherPlatformGetsItsOwnBinaryAndKeepsItsEngine(t *testing.T) {
	dir := fakeMac(t, map[string]string{heldForMac: otherExecutor, "bin/docker": fakeEngine, "bin/podman": fakeEngine, "bin/podman.has": ""})
	target := Target{Container: &Container{Name: "web"}}
	require.NoError(t, dialAndClose(t, target))
	require.Len(t, uploads(dir), 1)
	assert.Equal(t, otherExecutor, testrig.ReadFile(t, uploads(dir)[0]))

	require.NoError(t, os.Rename(dir+"/bin/podman.has", dir+"/bin/docker.has"))
	assert.ErrorContains(t, dialAndClose(t, target), "there is no container web in podman")
	assert.NoFileExists(t, dir+"/bin/docker.args")
}

func TestNamesStayTextBehindSSH(t *testing.T) {
	dir := fakeMac(t, map[string]string{heldForMac: otherExecutor, "bin/kubectl": fakeEngine})
	const context = "it's $(echo) `echo` \\ \"a\"; *\nb"
	require.NoError(t, dialAndClose(t, Target{SSH: "host", Container: &Container{Pod: "api", Namespace: "n", Context: context}}))
	want := []string{"--context=" + context, "--namespace=n", "exec", "--stdin", "api", "--", "sh", ""}
	assert.Equal(t, strings.Join(want, "\n"), testrig.ReadFile(t, dir+"/bin/kubectl.args"))
}
