//go:build ssh && linux

package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agent-sidecar/editors/harness/editortest"
	"agent-sidecar/internal/testrig"
	"agent-sidecar/internal/thread"
	"agent-sidecar/session/model/scripted"
)

const interactiveOnly = "case $- in *i*) ;; *) return;; esac\n"

func TestSSHFindsTheUsersToolsByDefault(t *testing.T) {
	for shell, files := range map[string]map[string]string{
		"bash": {".profile": ". ~/.bashrc", ".bashrc": interactiveOnly + `PATH="$HOME/tools:$PATH"`},
		"zsh":  {".zshrc": `PATH="$HOME/tools:$PATH"`},
		"fish": {".config/fish/config.fish": "status is-interactive; and set -gx PATH ~/tools $PATH"},
		"tcsh": {".cshrc": "if ($?prompt) setenv PATH \"$HOME/tools:$PATH\"\n"},
	} {
		t.Run(shell, func(t *testing.T) {
			t.Parallel()
			host := startSSHHost(t, shell)
			files["tools/managed"] = "#!/bin/sh\necho v$((20+2))"
			for name, text := range files {
				testrig.WriteFile(t, host.home+"/"+name, text)
			}
			require.NoError(t, os.Chmod(host.home+"/tools/managed", 0o755))
			ed := editortest.Join(t, host.Stage, nil)
			ed.Turn("go", editortest.Exec("far", "managed"), scripted.Say("done"))
			assert.Contains(t, ed.LastRequest().LastResult(), "v22")
		})
	}
}

func TestSSHShellThatHangsHoldsUpOnlyCommands(t *testing.T) {
	t.Parallel()
	host := startSSHHost(t, "bash")
	testrig.WriteFile(t, host.home+"/.profile", "echo $$ >~/pid; exec sleep 1000")
	ed := editortest.Join(t, host.Stage, nil)
	ed.Turn("read", scripted.Use("read_file", map[string]any{"path": "file.txt", "environment_id": "far"}), scripted.Say("done"))
	assert.Contains(t, ed.LastRequest().LastResult(), "far")
	var pid int
	testrig.Eventually(t, "the shell", func() bool {
		text, _ := os.ReadFile(host.home + "/pid")
		_, err := fmt.Sscan(string(text), &pid)
		return err == nil
	})
	require.NoError(t, syscall.Kill(pid, 0), "the file was read while the shell still hung")

	ed.Turn("run", editortest.Exec("far", "echo $((20+2))"), scripted.Say("done"))
	assert.Contains(t, ed.LastRequest().LastResult(), "22")
	ed.Await(editortest.Heard(func(w thread.Warning) bool { return strings.Contains(w.Message, "did not finish in 10s") }))
	testrig.AwaitDeath(t, pid)
}

// The sandbox hides an uploaded executor, which is also the program that doctor confines.
func TestSSHDoctorTriesTheSandbox(t *testing.T) {
	t.Parallel()
	host := startSSHHost(t, "sh")
	run := finish(t, program(t, host.Stage, "doctor"))
	assert.Contains(t, run.stdout, "a command on far cannot read a hidden file: confirmed")
	assert.Equal(t, 0, run.status, run.stdout)
	copies, _ := filepath.Glob(host.home + "/.cache/agent-sidecar-*")
	assert.Empty(t, copies)
}
