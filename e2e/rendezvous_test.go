package e2e

import (
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agent-sidecar/editors/harness/editortest"
	"agent-sidecar/editors/harness/stage"
	"agent-sidecar/internal/testrig"
)

const (
	executorToken = "executor-token-0123456789"
	clientToken   = "client-token-0123456789"
)

// rendezvousFiles are what a rendezvous and its executors need.
func rendezvousFiles(t *testing.T) string {
	return testrig.Dir(t, map[string]string{"executor.token": executorToken + "\n", "tokens.toml": `tokens = [
		{ role = "executor", environments = ["far"], token_file = "executor.token" },
		{ role = "client", environments = ["f*"], token = "` + clientToken + `" }]`})
}

func startRendezvous(t *testing.T, files, listen string, more ...string) *daemon {
	return startOurs(t, files, append([]string{"rendezvous", "--tokens", "tokens.toml", "--listen", listen}, more...)...)
}

// dialOut starts an executor in dir, and returns it and the line that pins its key once it is connected.
func dialOut(t *testing.T, dir, files, url string, more ...string) (executor *daemon, pin string) {
	args := append(append([]string{"exec-server"}, more...), "--remote", url, "--environment-id", "far", "--remote-token-file", files+"/executor.token")
	executor = startOurs(t, dir, args...)
	pin = executor.line()
	require.Contains(t, executor.line(), "connected to")
	return executor, pin
}

func rendezvousVariables(prefix, url string) []string {
	prefix += "_EXEC_SERVER_NOISE_"
	return []string{prefix + "REGISTRY_URL=" + url, prefix + "ENVIRONMENT_ID=far", prefix + "AUTH_TOKEN=" + clientToken}
}

func TestRestartingTheRendezvousLosesNoOutput(t *testing.T) {
	t.Parallel()
	files, far := rendezvousFiles(t), testrig.Dir(t, nil)
	writeCertificate(t, files)
	tls := []string{"--tls-cert", "cert.pem", "--tls-key", "key.pem"}
	relay := startRendezvous(t, files, "https://127.0.0.1:0", tls...)
	url := relay.line()
	_, pin := dialOut(t, far, files, url, "--remote-ca-file", files+"/cert.pem")

	ed := editortest.Start(t, farEntry("rendezvous = %q\nauth_bearer_token = %q\ntls_ca_file = '%s/cert.pem'\n%s", url, clientToken, files, pin))
	workOn(t, ed, "far", far)
	countThrough(t, ed, far, 2, func() {
		relay.stop(syscall.SIGKILL)
		relay = startRendezvous(t, files, url, tls...)
		relay.line()
	})
	ed.Quit()
}

func TestForwardLeavesTheProcessesToItsDestination(t *testing.T) {
	t.Parallel()
	files, far := rendezvousFiles(t), testrig.Dir(t, map[string]string{"token": "secret"})
	url := startRendezvous(t, files, "http://127.0.0.1:0").line()
	destination := startOurs(t, far, "exec-server", "--listen", "ws://127.0.0.1:0", "--ws-token-file", "token").line()
	forward := []string{"forward", "--connect", destination, "--connect-token-file", far + "/token", "--identity-file", "key.json"}
	forwarder, pin := dialOut(t, files, files, url, forward...)

	ed := editortest.Start(t, farEntry("rendezvous = %q\nauth_bearer_token = %q\n%s", url, clientToken, pin))
	workOn(t, ed, "far", far)
	countThrough(t, ed, far, 1, func() {
		forwarder.stop(syscall.SIGKILL)
		dialOut(t, files, files, url, forward...)
	})
	ed.Quit()
}

func TestRendezvousVariablesComeFirst(t *testing.T) {
	t.Parallel()
	files, far := rendezvousFiles(t), testrig.Dir(t, nil)
	url := startRendezvous(t, files, "http://127.0.0.1:0").line()
	dialOut(t, files, files, url, "forward", "--connect", startOurs(t, far, "exec-server", "--listen", "unix://s").line())
	workOn(t, editortest.Start(t, stage.Plan{
		Config: "sandbox_mode = 'danger-full-access'",
		Home:   stage.Files{"environments.toml": "default = 'local'"},
		Env:    rendezvousVariables("AGENT_SIDECAR", url),
	}), "", far)
}

func TestRendezvousInsistsOnTLSOrLoopback(t *testing.T) {
	t.Parallel()
	// The tokens file is missing, so that even a broken check listens nowhere.
	output, status := runOurs(t, testrig.Dir(t, nil), strings.Fields("rendezvous --tokens missing --listen http://0.0.0.0:0")...)
	assert.Equal(t, 1, status)
	assert.Contains(t, output, "use https:// or a loopback address")
}
