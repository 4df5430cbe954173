package execserver

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"agent-sidecar/internal/machine"
)

func TestACheckpointThatIsCutShortKeepsItsDeletions(t *testing.T) {
	version := &machine.Version{Data: make([]byte, maxCheckpointSize/2)}
	deleted := machine.TreeChange{Path: "/root/z", Before: version}
	fitted := fitMessage(machine.Checkpoint{Changes: []machine.TreeChange{{Path: "/root/a", After: version}, deleted}})
	if assert.Len(t, fitted.Gaps, 1) && assert.NotEmpty(t, fitted.Changes) {
		assert.Equal(t, deleted.Path, fitted.Changes[0].Path)
		assert.Equal(t, machine.Path("/root/a"), fitted.Gaps[0].Path)
	}
}
