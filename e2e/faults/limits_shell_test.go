//go:build faults

package faults

import (
	"fmt"
	"testing"

	"agent-sidecar/editors/harness/editortest"
	"agent-sidecar/editors/harness/stage"
	"agent-sidecar/internal/testrig"
	"agent-sidecar/internal/thread"
	"agent-sidecar/session/model/scripted"
)

func TestLimitsOfTheShellsStartUpFiles(t *testing.T) {
	warnings := func(t *testing.T, profile string) string {
		home := testrig.Dir(t, map[string]string{".profile": "case $- in *i*) " + profile + ";; esac"})
		entry := "default = 'box'\n[[environments]]\nid = 'box'\nprogram = 'agent-sidecar'\nargs = ['exec-server']\nlogin_shell = true\nenv = {HOME = %q, SHELL = '/bin/sh'}\n"
		ed := editortest.Start(t, stage.Plan{Home: stage.Files{"environments.toml": fmt.Sprintf(entry, home)}})
		ed.Turn("go", shell("true"), scripted.Say("done"))
		return fmt.Sprint(editortest.Events[thread.Warning](ed))
	}
	tryLimits(t, []limit{
		// The variables count too, and the size is checked once for each read.
		{name: "output", edge: 4*miB - 64*kiB, past: 4*miB + 128*kiB, endless: true, accepted: "[]", refusal: "printed over 4 MiB", try: func(t *testing.T, n int) string {
			return warnings(t, fmt.Sprint("yes | head -c ", n))
		}},
		{name: "time", past: 11, refusal: "did not finish in 10s", try: func(t *testing.T, n int) string {
			return warnings(t, fmt.Sprint("sleep ", n))
		}},
	})
}
