package doctor

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/assert"

	"agent-sidecar/internal/machine"
)

func TestOnlyWhatWasSeenToHoldIsOK(t *testing.T) {
	statuses := func(findings []machine.SandboxFinding, err error) (all []Status) {
		for _, check := range judgeSandbox("box", findings, err) {
			all = append(all, check.Status)
		}
		return all
	}
	assert.Equal(t, []Status{OK, Failed}, statuses([]machine.SandboxFinding{{Claim: "can"}, {Claim: "cannot", Failure: "it could"}}, nil))
	assert.Equal(t, []Status{Failed}, statuses(nil, errors.New("the disk is full")))
	assert.Equal(t, []Status{Warning}, statuses(nil, errors.ErrUnsupported))
}

func TestAMachinesAdviceBecomesTheFix(t *testing.T) {
	assert.Equal(t, Check{"n", Warning, "It is old.", "on box, update it. Or read on"}, warnOf("n", "It is old. To mend that, update it.", "box", "read on"))
	assert.Equal(t, Check{"n", Warning, "It is odd.", "read on"}, warnOf("n", "It is odd.", "box", "read on"))
}
