package link

import "strings"

// fixes pairs what launchers are known to say, in lower case, with what to do. The first match wins.
var fixes = []struct{ symptom, fix string }{
	{"host identification has changed", "the host's key has changed; find out why before you update known_hosts"},
	{"host key verification failed", "connect once with ssh in a terminal, to check and accept the host's key"},
	{"permission denied (", "ssh must log in without a prompt: add your key with ssh-add, or install it with ssh-copy-id"},
	{"could not resolve hostname", "check the host's name, your ~/.ssh/config and your VPN"},
	{"no exec-server is listening", "start one there with `agent-sidecar exec-server --listen unix://SOCKET`, or add --start to stdio-to-uds"},
	{"docker daemon", "start Docker, and check that you may use it"},
	{"no such container", "check the container's name"},
	{"is not running", "start the container"},
	{"(notfound)", "check the pod's name, namespace and context"},
	{"connection refused", "check that the machine is up and listens on that port"},
	{"timed out", "check that the machine is up, and your network or VPN"},
	{"no route to host", "check that the machine is up, and your network or VPN"},
	{"not found", "install agent-sidecar on that machine or give its full path; `ssh = \"HOST\"` installs it for you"},
}

func fixFor(stderr string) string {
	stderr = strings.ToLower(stderr)
	for _, known := range fixes {
		if strings.Contains(stderr, known.symptom) {
			return known.fix
		}
	}
	return ""
}
