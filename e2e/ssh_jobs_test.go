//go:build ssh && linux

package e2e

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"agent-sidecar/editors/harness/editortest"
	"agent-sidecar/internal/testrig"
	"agent-sidecar/internal/wire"
	"agent-sidecar/session/model/scripted"
)

func TestSSHJobOutlivesTheSidecarTheLinkAndTheExecutor(t *testing.T) {
	t.Parallel()
	host := startSSHHost(t, "sh")
	ed := editortest.Join(t, host.Stage, nil)
	ed.Turn("start", scripted.Use("exec_command", map[string]any{
		"cmd": "timeout 90 sh -c 'until [ -e go ]; do sleep .02; done'; cat file.txt", "environment_id": "far", "detach": true, "yield_time_ms": 250,
	}), scripted.Say("done"))
	host.link.cut()
	ed.Kill()
	host.stopExecutors(t)

	ed.Restart()
	editortest.Call(ed, wire.ThreadResume, ed.Thread())
	testrig.WriteFile(t, host.disk+"/go", "")
	ed.Turn("and?", scripted.Use("write_stdin", map[string]any{"session_id": 1, "yield_time_ms": 60_000}), scripted.Say("done"))
	assert.Regexp(t, `(?s)exited with code 0.*Output:\nfar\n$`, ed.LastRequest().LastResult())
}
