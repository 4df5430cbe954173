package e2e

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agent-sidecar/editors/harness/editortest"
	"agent-sidecar/editors/harness/stage"
	"agent-sidecar/internal/testrig"
	"agent-sidecar/session/model/scripted"
)

const initializeLine = `{"id":1,"method":"initialize","params":{"clientName":"test"}}` + "\n"

// greet sends initialize through the relay, ends its input, and returns all that came back.
func greet(t *testing.T, dir string, args ...string) string {
	relay := farCommand(dir, testrig.Binary(t), append([]string{"stdio-to-uds"}, args...)...)
	relay.Stdin = strings.NewReader(initializeLine)
	output, err := relay.CombinedOutput()
	require.NoError(t, err, "%s", output)
	return string(output)
}

// Scenario remote/stale-socket.
func TestAStaleSocketIsReplacedAndALiveOneNever(t *testing.T) {
	t.Parallel()
	dir := testrig.Dir(t, nil)
	listen := []string{"exec-server", "--listen", "unix://~/s"}
	dead := startOurs(t, dir, listen...)
	require.Equal(t, "unix://"+dir+"/s", dead.line())
	dead.stop(syscall.SIGKILL)
	require.FileExists(t, dir+"/s")

	live := startOurs(t, dir, listen...)
	live.line()
	output, status := runOurs(t, dir, listen...)
	assert.Equal(t, 1, status)
	assert.Contains(t, output, "another server is listening there")
	assert.Contains(t, greet(t, dir, "~/s"), `"sessionId"`)

	live.stop(syscall.SIGTERM)
	assert.Zero(t, live.cmd.ProcessState.ExitCode())
	assert.NoFileExists(t, dir+"/s")
}

func TestAnIdleExecServerExits(t *testing.T) {
	t.Parallel()
	dir := testrig.Dir(t, nil)
	_, status := runOurs(t, dir, "exec-server", "--listen", "unix://s", "--exit-when-idle", "1ms")
	assert.Zero(t, status)
	assert.NoFileExists(t, dir+"/s")
}

func TestTheRelaySaysWhyItsServerDidNotStart(t *testing.T) {
	t.Parallel()
	dir := testrig.Dir(t, map[string]string{"s": "mine"})
	output, status := runOurs(t, dir, "stdio-to-uds", "--start", "s")
	assert.Equal(t, 1, status)
	assert.Contains(t, output, "not a socket")
	assert.Equal(t, "mine", testrig.ReadFile(t, dir+"/s"))
}

func TestAStdioExecServerEndsOnSIGTERM(t *testing.T) {
	t.Parallel()
	cmd := farCommand(testrig.Dir(t, nil), testrig.Binary(t), "exec-server")
	stdin, err := cmd.StdinPipe()
	require.NoError(t, err)
	stdout, err := cmd.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, cmd.Start())
	_, err = io.WriteString(stdin, initializeLine)
	require.NoError(t, err)
	_, err = bufio.NewReader(stdout).ReadString('\n')
	require.NoError(t, err)
	require.NoError(t, cmd.Process.Signal(syscall.SIGTERM))
	assert.NoError(t, cmd.Wait())
}

func TestExecServerRefusesUnsafeOrContradictoryFlags(t *testing.T) {
	t.Parallel()
	dir := testrig.Dir(t, map[string]string{"token": "secret\n", "empty": "\n"})
	const remote = "--remote http://127.0.0.1:1 --environment-id a "
	for flags, want := range map[string]string{
		"--listen ws://127.0.0.1:0":                                                "give --ws-token-file FILE, or --ws-auth none",
		"--listen ws://127.0.0.1:0 --ws-token-file empty":                          "must hold one token",
		"--listen ws://127.0.0.1:0 --ws-token-file token --ws-auth none":           "contradicts",
		"--listen wss://127.0.0.1:0 --ws-token-file token":                         "--tls-cert and --tls-key go together",
		"--listen unix://s --ws-token-file token":                                  "need --listen ws://",
		"--listen tcp://127.0.0.1:0":                                               "is not stdio, unix://PATH",
		"--remote http://127.0.0.1:1":                                              "environment-id",
		"--remote-ca-file token":                                                   "need --remote",
		"--aws-sigv4":                                                              "need --remote",
		remote:                                                                     "needs an executor token",
		remote + "--aws-sigv4":                                                     "need --remote-transport direct",
		remote + "--remote-transport direct":                                       "needs --aws-sigv4",
		remote + "--remote-transport direct --aws-sigv4":                           "no AWS region",
		remote + "--remote-transport direct --aws-sigv4 --aws-region r":            "no AWS credentials",
		remote + "--remote-transport direct --aws-sigv4 --remote-token-file token": "cannot be used with",
		"forward --connect unix://s --remote-transport direct " + remote:           "unknown flag: --remote-transport",
	} {
		output, status := runOurs(t, dir, strings.Fields("exec-server "+flags)...)
		assert.Equal(t, 1, status, flags)
		assert.Contains(t, output, want, flags)
	}
}

func TestATurnOverTLSWithAToken(t *testing.T) {
	t.Parallel()
	far := testrig.Dir(t, map[string]string{"token": "\ufeffsecret\r\n"})
	writeCertificate(t, far)
	url := startOurs(t, far, "exec-server", "--listen", "wss://127.0.0.1:0", "--ws-token-file", "token", "--tls-cert", "cert.pem", "--tls-key", "key.pem").line()
	link := layCable(t, strings.TrimPrefix(url, "wss://"))

	ed := editortest.Start(t, farEntry("url = 'wss://%s'\nauth_bearer_token = 'secret'\ntls_ca_file = '%s/cert.pem'", link.address, far))
	workOn(t, ed, "far", far)
	countThrough(t, ed, far, 2, link.cut)

	for keys, want := range map[string]string{
		"auth_bearer_token = 'wrong'\ntls_ca_file = '" + far + "/cert.pem'": "401 Unauthorized",
		"auth_bearer_token = 'secret'":                                      "certificate",
	} {
		home := testrig.Dir(t, map[string]string{"environments.toml": fmt.Sprintf("[[environments]]\nid = 'far'\nurl = %q\n%s", url, keys)})
		output, status := runOurs(t, home, "env", "check", "far")
		assert.Equal(t, 1, status)
		assert.Contains(t, output, want)
	}
}

func TestTheURLVariableNamesTheOnlyMachine(t *testing.T) {
	t.Parallel()
	far := testrig.Dir(t, nil)
	server := farCommand(far, testrig.Binary(t), "exec-server", "--listen", "ws://127.0.0.1:0")
	server.Env = append(server.Env, "AGENT_SIDECAR_EXEC_SERVER_TOKEN=secret")
	ed := editortest.Start(t, stage.Plan{
		Config: "sandbox_mode = 'danger-full-access'\nshell_environment_policy.ignore_default_excludes = true",
		Env:    []string{"CODEX_EXEC_SERVER_URL=" + startDaemon(t, server).line(), "AGENT_SIDECAR_EXEC_SERVER_TOKEN=secret"},
	})
	workOn(t, ed, "", far)

	ed.Turn("look", editortest.Exec("", "env >variables"), scripted.Say("done"))
	variables, err := os.ReadFile(far + "/variables")
	require.NoError(t, err)
	assert.NotContains(t, string(variables), "secret", "commands do not inherit the server's token")
}
