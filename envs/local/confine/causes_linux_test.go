package confine

import (
	"errors"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/assert"
)

func TestBubblewrapsUsualFailuresNameTheirFix(t *testing.T) {
	const (
		appArmor     = "sys/kernel/apparmor_restrict_unprivileged_userns"
		noNamespace  = "bwrap: No permissions to create new namespace, likely because the kernel does not allow non-privileged user namespaces."
		underSeccomp = "Name:\tsh\nSeccomp:\t2\n"
	)
	for _, c := range []struct {
		complaint string
		proc      map[string]string
		want      string
	}{
		{"bwrap: setting up uid map: Permission denied", map[string]string{appArmor: "1\n"}, "apparmor_parser -r /etc/apparmor.d/bwrap-userns-restrict"},
		{"bwrap: loopback: Failed RTM_NEWADDR: Operation not permitted", map[string]string{appArmor: "1\n", "self/status": underSeccomp}, "AppArmor"},
		{noNamespace, map[string]string{appArmor: "1\n", "self/status": underSeccomp}, "A seccomp profile"},
		{noNamespace, map[string]string{"sys/kernel/unprivileged_userns_clone": "0\n"}, "sysctl -w kernel.unprivileged_userns_clone=1"},
		{"bwrap: Creating new namespace failed: No space left on device", map[string]string{"sys/user/max_user_namespaces": "0\n"}, "sysctl -w user.max_user_namespaces="},
		{"bwrap: Can't mount proc on /newroot/proc: Operation not permitted", map[string]string{appArmor: "1\n"}, "systempaths=unconfined"},
		{"bwrap: Failed to make / slave: Permission denied", map[string]string{appArmor: "1\n", "self/attr/current": "docker-default (enforce)\n"}, "The container forbids"},
		{"bwrap: Unknown option --ro-bind-fd", map[string]string{appArmor: "1\n"}, "too old"},
	} {
		proc := fstest.MapFS{}
		for name, text := range c.proc {
			proc[name] = &fstest.MapFile{Data: []byte(text)}
		}
		err := explainBubblewrap(errors.New(c.complaint), proc)
		assert.ErrorContains(t, err, c.complaint)
		assert.ErrorContains(t, err, c.want)
	}
	onUbuntu := fstest.MapFS{appArmor: {Data: []byte("1\n")}}
	assert.EqualError(t, explainBubblewrap(errors.New("signal: killed"), onUbuntu), "bubblewrap does not work here (signal: killed)")
}
