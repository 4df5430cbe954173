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
		{name: "output", past: 5 * miB, endless: true, refusal: "printed over 4 MiB", try: func(t *testing.T, n int) string {
			return warnings(t, fmt.Sprint("yes | head -c ", n))
		}},
		{name: "time", past: 11, refusal: "did not finish in 10s", try: func(t *testing.T, n int) string {
			return warnings(t, fmt.Sprint("sleep ", n))
		}},
	})
}
