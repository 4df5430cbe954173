package confine

import (
	"errors"
	"fmt"
	"io/fs"
	"strings"
)

var errNoBubblewrap = errors.New("bubblewrap (bwrap) is not installed. To mend that, install the package bubblewrap, as with `sudo apt install bubblewrap`")

const appArmorFix = "AppArmor keeps it from using user namespaces, as it does by default on Ubuntu 24.04. To mend that, load the profile that Ubuntu has for it: " +
	"`sudo apt install apparmor-profiles && " +
	"sudo install -m 644 /usr/share/apparmor/extra-profiles/bwrap-userns-restrict /etc/apparmor.d/ && " +
	"sudo apparmor_parser -r /etc/apparmor.d/bwrap-userns-restrict`"

const containerFix = "To mend that, start the container with `--security-opt seccomp=unconfined " +
	"--security-opt apparmor=unconfined --security-opt systempaths=unconfined`, which weakens the container itself"

// explainBubblewrap adds to bwrap's complaint its usual cause and the fix, as far as proc shows them.
func explainBubblewrap(complaint error, proc fs.FS) error {
	err := fmt.Errorf("bubblewrap does not work here (%w)", complaint)
	if cause := usualCause(complaint.Error(), proc); cause != "" {
		return fmt.Errorf("%w. %s", err, cause)
	}
	return err
}

func usualCause(complaint string, proc fs.FS) string {
	says := func(words string) bool { return strings.Contains(strings.ToLower(complaint), words) }
	read := func(name string) string {
		text, _ := fs.ReadFile(proc, name)
		return strings.TrimSpace(string(text))
	}
	switchOn := func(setting string) string {
		return "User namespaces are switched off. To mend that, run `sudo sysctl -w " + setting + "`, and put that setting in a file in /etc/sysctl.d"
	}
	// A container sees its host's settings, so what only containers cause comes before AppArmor.
	switch refused := says("permission") || says("not permitted"); {
	case says("unknown option"):
		return "It is too old. To mend that, install your system's updates, or bubblewrap 0.10 or later"
	case read("sys/user/max_user_namespaces") == "0":
		return switchOn("user.max_user_namespaces=15000")
	case read("sys/kernel/unprivileged_userns_clone") == "0" && refused:
		return switchOn("kernel.unprivileged_userns_clone=1")
	case refused && says("namespace") && strings.Contains(read("self/status"), "\nSeccomp:\t2"):
		return "A seccomp profile, such as a container's, forbids user namespaces. " + containerFix
	case refused && (says("mount proc") || strings.HasPrefix(read("self/attr/current"), "docker-default")):
		return "The container forbids its mounts. " + containerFix
	case refused && read("sys/kernel/apparmor_restrict_unprivileged_userns") == "1":
		return appArmorFix
	}
	return ""
}
