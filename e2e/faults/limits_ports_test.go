//go:build faults

package faults

import (
	"strings"
	"testing"

	"agent-sidecar/editors/harness/editortest"
	"agent-sidecar/editors/harness/stage"
	"agent-sidecar/internal/testrig"
	"agent-sidecar/internal/thread"
	"agent-sidecar/internal/wire"
)

func TestLimitsOfPorts(t *testing.T) {
	tryLimits(t, []limit{
		{name: "connections of a forward", edge: 256, accepted: testrig.Page, refusal: "limit of 256 connections", try: func(t *testing.T, n int) string {
			ed := editortest.Start(t, stage.Plan{Remotes: []stage.Remote{{ID: "devbox"}}})
			ref := thread.PortRef{EnvironmentID: "devbox", Port: testrig.Serve(t, "127.0.0.1", "a")}
			url := editortest.Call(ed, wire.PortForward, wire.PortParams{ThreadID: ed.Thread().ThreadID, PortRef: ref}).URL
			for range n - 1 {
				testrig.Upgrade(t, url)
			}
			came := testrig.Fetch(t, url)
			if came != testrig.Page+"a" {
				ed.Await(editortest.Heard(func(w thread.Warning) bool {
					came += w.Message
					return strings.Contains(w.Message, "forward")
				}))
			}
			return came
		}},
	})
}
