//go:build ssh && linux

package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agent-sidecar/editors/harness/editortest"
	"agent-sidecar/internal/testrig"
	"agent-sidecar/session/model/scripted"
)

// A new user runs every command of the guide, in one terminal and under default settings.
func TestSSHTheGuide(t *testing.T) {
	t.Parallel()
	host := startSSHHost(t, "bash")
	ssh, err := exec.LookPath("ssh")
	require.NoError(t, err)
	checkout, err := filepath.Abs("..")
	require.NoError(t, err)
	home := testrig.Dir(t, nil)
	testrig.WriteFile(t, home+"/bin/ssh", fmt.Sprintf("#!/bin/sh\nexec %s -F %s/ssh_config \"$@\"\n", ssh, host.dir))
	require.NoError(t, os.Chmod(home+"/bin/ssh", 0o755))

	var script strings.Builder
	fmt.Fprintf(&script, "set -e; make() { command make -s -C %s --old-file=build BINARY=%s \"$@\"; }\n", checkout, testrig.Binary(t))
	for _, block := range regexp.MustCompile("(?s)```sh\n(.*?)```").FindAllStringSubmatch(testrig.ReadFile(t, "../docs/guide.md"), -1) {
		script.WriteString(block[1])
	}
	host.Model.Play(scripted.Say("OK"),
		editortest.Patch("local", "*** Update File: total.sh\n-echo $(($1 + $2))\n+echo $(($1 * $2))\n"),
		editortest.Exec("devbox", "sh test.sh && echo on $HARNESS_MACHINE"), scripted.Say("It passes."))
	cmd := exec.CommandContext(testrig.Context(t), "bash", "-c", script.String())
	cmd.Dir, cmd.Env = home, []string{"HOME=" + home, "PATH=" + home + "/bin:" + os.Getenv("PATH"), "TERM=xterm", "NO_COLOR=1", "DBUS_SESSION_BUS_ADDRESS=unix:path=/dev/null"}
	user := sitAt(t, cmd)
	for _, step := range [][2]string{{"a server of your own", "mine"}, {"Its address", host.Model.URL}, {"API key for", storedKey}, {"Model (", "1"}} {
		user.see(step[0])
		user.press(step[1] + "\r")
	}
	screen, status := user.leave()
	require.Equal(t, 0, status, screen)
	assert.Contains(t, screen, "is not on your PATH")
	assert.Contains(t, lastRequest(t, host.Stage).LastResult(), "passed\non far")
	assert.Regexp(t, `(?s)\+echo \$\(\(\$1 \* \$2\)\).*\necho \$\(\(\$1 \+ \$2\)\)\s.*\npassed\s*$`, strings.ReplaceAll(screen, "\r", ""))
}
