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

const (
	noShell   = "the container has no sh; use an image with one, such as BusyBox's, or build agent-sidecar into it and give the entry a program"
	noKubectl = "install kubectl, outside the workspace"
)

// The first match wins.
var otherRemedies = []remedy{
	{"could not resolve hostname", "check the host's name, your ~/.ssh/config and your VPN"},
	{"no exec-server is listening", "start one there with `agent-sidecar exec-server --listen unix://SOCKET`, or add --start to stdio-to-uds"},
	{"docker daemon", "start Docker, and check that you may use it"},
	{"no such container", "check the container's name"},
	{"is not running", "start the container"},
	{"docker api", "start Docker, and check that you may use it"},
	{"cannot connect to podman", "start Podman's machine or service"},
	{`"sh": executable file not found`, noShell},
	{"executable file `sh` not found", noShell},
	{"no folder takes a program", "mount a writable /tmp that lets programs run: `--tmpfs /tmp:exec`, or an emptyDir volume in a pod"},
	{"is not this user's private folder", "find out who made it; then remove it, or give the container another TMPDIR"},
	{"unable to find user", "name a user of the container's /etc/passwd, or give a number"},
	{"(forbidden)", "ask for the rights to get pods and to create pods/exec in that namespace"},
	{"completed pod", "name a pod that is running"},
	{"container not found", "check with `kubectl describe pod` that the container is running"},
	{"not valid for pod", "check the container's name"},
	{"not found in pod", "check the container's name"},
	{"context was not found", "name one of `kubectl config get-contexts` as the context"},
	{`error: context "`, "name one of `kubectl config get-contexts` as the context"},
	{"kubectl: not found", noKubectl},
	{"kubectl: command not found", noKubectl},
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

// WithFix adds to err the fix that a launcher's stderr calls for.
func WithFix(err error, stderr, otherwise string) error {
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
