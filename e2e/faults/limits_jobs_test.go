//go:build faults

package faults

import (
	"fmt"
	"os/exec"
	"testing"

	"github.com/stretchr/testify/require"

	"agent-sidecar/editors/harness/editortest"
	"agent-sidecar/internal/testrig"
	"agent-sidecar/internal/wire"
	"agent-sidecar/session/model/scripted"
)

func TestLimitsOfWaitsAndJobs(t *testing.T) {
	tryLimits(t, []limit{
		{name: "a wait", edge: 1_800_000, accepted: ran + "\nOriginal", refusal: "cut to its limit", try: func(t *testing.T, n int) string {
			ed := setup{config: askNever}.editor(t)
			ed.Turn("go", scripted.Use("exec_command", object{"cmd": "true", "yield_time_ms": n}))
			return ed.LastRequest().LastResult()
		}},
		{name: "the kept output of a job", edge: miB, past: 2 * miB, endless: true, accepted: "first", refusal: "were not kept", try: func(t *testing.T, n int) string {
			ed := setup{config: askNever}.editor(t)
			script := fmt.Sprintf("until [ -e go ]; do sleep .02; done; printf first; head -c %d /dev/zero", n-len("first"))
			ed.Turn("go", scripted.Use("exec_command", object{"cmd": script, "detach": true, "yield_time_ms": 250}))
			jobID := editortest.Call(ed, wire.TerminalList, ed.Thread()).Terminals[0].JobID
			ed.Quit()
			ed.Write("go", "")
			attach := func() string {
				cmd := exec.CommandContext(testrig.Context(t), testrig.Binary(t), "jobs", "attach", jobID)
				cmd.Env = ed.Environ()
				output, err := cmd.CombinedOutput()
				require.NoError(t, err, end(string(output)))
				return string(output)
			}
			attach() // which waits for its end
			return attach()
		}},
	})
}
