package bootstrap

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agent-sidecar/internal/testrig"
	"agent-sidecar/internal/version"
)

func TestMain(m *testing.M) { testrig.Main(m) }

// otherExecutor stands for the binary of a platform that no test runs on. It says how it was started.
const otherExecutor = `#!/bin/sh
[ "$1" = version ] && exec echo agent-sidecar ` + version.Version + `
read -r request
echo "{\"args\": \"$*\"}"
`

const heldForMac = "config/executors/" + version.Version + "/agent-sidecar-darwin-amd64"

// fakeMac puts an ssh on PATH that leads to a shell here, on what claims to be an Intel Mac.
func fakeMac(t *testing.T, scripts map[string]string) (dir string) {
	dir = testrig.Dir(t, map[string]string{"bin/ssh": "#!/bin/sh\nexec sh\n", "bin/uname": "#!/bin/sh\necho Darwin x86_64\n"})
	for name, text := range scripts {
		testrig.WriteFile(t, filepath.Join(dir, name), text)
	}
	programs, _ := filepath.Glob(dir + "/bin/*")
	for _, program := range programs {
		require.NoError(t, os.Chmod(program, 0o755))
	}
	t.Setenv("PATH", dir+"/bin:/usr/bin:/bin")
	t.Setenv("HOME", dir+"/it's a home")
	t.Setenv("XDG_CACHE_HOME", "")
	t.Setenv("AGENT_SIDECAR_HOME", dir+"/config")
	executors.found = nil
	return dir
}

func startedWith(ctx context.Context, destination string) (string, error) {
	transport, err := Target{SSH: destination, Env: os.Environ()}.Dial(ctx)
	if err != nil {
		return "", err
	}
	defer transport.Close()
	if err := transport.WriteMessages([]byte("{}")); err != nil {
		return "", err
	}
	message, err := transport.ReadMessage()
	return string(message), err
}

func uploads(dir string) []string {
	found, _ := filepath.Glob(dir + "/it's a home/.cache/agent-sidecar/bin/*/*")
	return found
}

func TestAnotherPlatformGetsItsOwnBinary(t *testing.T) {
	dir := fakeMac(t, map[string]string{heldForMac: otherExecutor})
	first, err := startedWith(testrig.Context(t), "mac")
	require.NoError(t, err)
	assert.Contains(t, first, "stdio-to-uds --start "+dir+"/it's a home/.cache/agent-sidecar/run/")
	require.Len(t, uploads(dir), 1)
	assert.Equal(t, otherExecutor, testrig.ReadFile(t, uploads(dir)[0]))

	again, _ := startedWith(testrig.Context(t), "mac")
	assert.Equal(t, first, again)
	twin, _ := startedWith(testrig.Context(t), "twin")
	assert.NotEqual(t, first, twin, "hosts that share a home do not share a socket")
}

func TestWithNoBinaryToUploadAnInstalledOneServes(t *testing.T) {
	dir := fakeMac(t, map[string]string{"bin/agent-sidecar": otherExecutor})
	args, err := startedWith(testrig.Context(t), "mac")
	require.NoError(t, err)
	assert.Contains(t, args, "stdio-to-uds --start")
	assert.Empty(t, uploads(dir))
}

func TestFailuresNameTheCauseAndLeaveNothing(t *testing.T) {
	for want, scripts := range map[string]map[string]string{
		"run `make dist` in the source, and copy dist/agent-sidecar-executor-darwin-amd64 to /": {"bin/agent-sidecar": "#!/bin/sh\necho agent-sidecar 0.0.0\n"},

		`the machine is "plan9-mips"`:   {"bin/uname": "#!/bin/sh\necho Plan9 mips\n"},
		"the upload was damaged":        {heldForMac: otherExecutor, "bin/head": "#!/bin/sh\n/usr/bin/head \"$@\" | tr e E\n"},
		"does not run as agent-sidecar": {heldForMac: "#!/bin/sh\nexit 1\n"},
		"cannot write to":               {heldForMac: otherExecutor, "it's a home/.cache": "a file"},
		"the login printed over 64 KiB": {"bin/ssh": "#!/bin/sh\nexec yes\n"},
	} {
		t.Run(want[:12], func(t *testing.T) {
			dir := fakeMac(t, scripts)
			_, err := startedWith(testrig.Context(t), "mac")
			assert.ErrorContains(t, err, want)
			assert.Empty(t, uploads(dir))
		})
	}
}

func TestTheUsersTimeOutsHold(t *testing.T) {
	ssh, err := exec.LookPath("ssh")
	if err != nil {
		t.Skip("there is no ssh")
	}
	dir := fakeMac(t, map[string]string{
		"ssh_config": "ServerAliveInterval 77\nHost slow\nConnectTimeout 60\n",
		// It only prints its settings, and connects to nothing.
		"bin/ssh": "#!/bin/sh\ncd \"${0%/*}/..\" && " + ssh + " -F ssh_config -G \"$@\" | tee settings\n",
	})
	for destination, want := range map[string]string{"slow": "60", "usual": "10"} {
		_, err := startedWith(testrig.Context(t), destination)
		require.Error(t, err)
		assert.Contains(t, testrig.ReadFile(t, dir+"/settings"), "\nconnecttimeout "+want+"\n")
		assert.Contains(t, testrig.ReadFile(t, dir+"/settings"), "\nserveraliveinterval 77\n")
	}
}

func TestAStuckLoginEndsWithItsContext(t *testing.T) {
	fakeMac(t, map[string]string{"bin/ssh": "#!/bin/sh\nexec cat 3>&1 >/dev/null\n"})
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	_, err := startedWith(ctx, "mac")
	assert.ErrorContains(t, err, "ssh mac timed out while logging in")
}
