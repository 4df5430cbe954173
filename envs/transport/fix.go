package transport

import (
	"slices"
	"strings"
	"time"

	"agent-sidecar/envs"
)

// A remedy pairs what a launcher is known to say, in lower case, with what to do.
type remedy struct{ symptom, fix string }

var loginRemedies = []remedy{
	{"host identification has changed", "the host's key has changed; find out why before you update known_hosts"},
	{"host key verification failed", "connect once with ssh in a terminal, to check and accept the host's key"},
	{"permission denied (", "ssh must log in without a prompt: add your key with ssh-add, or install it with ssh-copy-id"},
	{"too many authentication failures", "name the key in ~/.ssh/config, with IdentityFile and IdentitiesOnly"},
}

// The first match wins.
var otherRemedies = []remedy{
	{"could not resolve hostname", "check the host's name, your ~/.ssh/config and your VPN"},
	{"no exec-server is listening", "start one there with `agent-sidecar exec-server --listen unix://SOCKET`, or add --start to stdio-to-uds"},
	{"docker daemon", "start Docker, and check that you may use it"},
	{"no such container", "check the container's name"},
	{"is not running", "start the container"},
	{"(notfound)", "check the pod's name, namespace and context"},
	{"cannot write to", "free some space there, or set XDG_CACHE_HOME to a writable folder in the login shell's start-up file"},
	{"does not run as agent-sidecar", "the folder must allow programs to run, and the binary must be a static one of this version from `make dist`"},
	{"connection refused", "check that the machine is up and listens on that port"},
	{"timed out", "check that the machine is up, and your network or VPN"},
	{"no route to host", "check that the machine is up, and your network or VPN"},
	{"not found", "install agent-sidecar on that machine or give its full path; `ssh = \"HOST\"` installs it for you"},
}

// A loginRefusal should not be tried again soon: servers ban a client for that.
type loginRefusal struct{ error }

func (e loginRefusal) Unwrap() error           { return e.error }
func (loginRefusal) RetryAfter() time.Duration { return 3 * time.Minute }

// withFix adds to err the fix that a launcher's stderr calls for.
func withFix(err error, stderr, otherwise string) error {
	stderr = strings.ToLower(stderr)
	matches := func(r remedy) bool { return strings.Contains(stderr, r.symptom) }
	if i := slices.IndexFunc(loginRemedies, matches); i >= 0 {
		return loginRefusal{envs.WithRemedy(err, loginRemedies[i].fix)}
	}
	if i := slices.IndexFunc(otherRemedies, matches); i >= 0 {
		otherwise = otherRemedies[i].fix
	}
	return envs.WithRemedy(err, otherwise)
}
