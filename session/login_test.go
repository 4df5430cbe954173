package session

import (
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agent-sidecar/internal/thread"
	"agent-sidecar/session/model/scripted"
)

// withLoginShell runs a test on this machine and on a remote, for a user who has that .bashrc.
func withLoginShell(t *testing.T, config, bashrc string, test func(r *rig, id string)) {
	for _, id := range []string{thread.LocalID, "box"} {
		t.Run(id, func(t *testing.T) {
			r := newRig(t, "login_shell = true\n"+config, map[string]string{
				"user/.profile":      "export FROM_PROFILE=profile; . ~/.bashrc",
				"user/.bashrc":       "case $- in *i*) ;; *) return;; esac\necho once >>~/readings\n" + bashrc,
				"user/tools/managed": "#!/bin/sh\necho managed tool",
				"user/cluster":       "the cluster's login",
			})
			require.NoError(t, os.Chmod(r.path("user/tools/managed"), 0o755))
			t.Setenv("HOME", r.path("user"))
			t.Setenv("SHELL", "/bin/bash")
			if id == "box" {
				r.addRemote(id, "", "")
				r.start(thread.Update{}).awaitBox()
			}
			test(r, id)
			assert.Equal(t, "once\n", r.read("user/readings"))
		})
	}
}

func TestCommandsGetTheShellsVariablesButNotItsSecrets(t *testing.T) {
	const bashrc = `export PATH=~/tools:$PATH NPM_TOKEN=Zq81xTw04LmPb7 DATABASE_PASS=Vr52nHy93KdQa6`
	withLoginShell(t, unconfined, bashrc, func(r *rig, id string) {
		results := r.turn("go", shell(id, `managed; echo "<$NPM_TOKEN> $DATABASE_PASS"`), shell(id, "cat ~/.bashrc"), done()).Results()
		assert.Contains(r.t, results[0], "managed tool\n<> [secret:")
		assert.Contains(r.t, results[1], "NPM_TOKEN=[secret:")
	})
}

func TestAStoreThatTheShellMovesIsHidden(t *testing.T) {
	withLoginShell(t, "approval_policy = 'never'\n", "export KUBECONFIG=~/cluster", func(r *rig, id string) {
		read := scripted.Use("read_file", args{"path": "~/cluster", "environment_id": id})
		request := r.turn("go", shell(id, "cat ~/cluster"), read, done())
		assert.Contains(r.t, request.Results()[1], "credential")
		assert.NotContains(r.t, request.Text(), "the cluster's login")
	})
}

func TestAShellThatCannotBeReadIsReportedOnce(t *testing.T) {
	withLoginShell(t, unconfined, "exit", func(r *rig, id string) {
		results := r.turn("go", shell(id, "echo $FROM_PROFILE"), shell(id, "true"), done()).Results()
		assert.Contains(r.t, results[0], "profile\n", "it still is a login shell")
		warnings := eventsOf[thread.Warning](r)
		require.Len(r.t, warnings, 1)
		assert.Contains(r.t, warnings[0].Message, "On "+id+": Commands may not find your tools, because the start-up files of /bin/bash ended the shell")
	})
}
