package e2e

import (
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agent-sidecar/editors/harness/editortest"
	"agent-sidecar/editors/harness/stage"
	"agent-sidecar/internal/testrig"
)

func TestTheManualListsEveryCommandAndEveryFlagOfRun(t *testing.T) {
	manual := testrig.ReadFile(t, "../docs/command-line.md")
	commands := regexp.MustCompile(`(?m)^  ([a-z-]+) +[A-Z]`).FindAllStringSubmatch(finish(t, inScratch(t, nil, "--help")).stdout, -1)
	flags := regexp.MustCompile(`(?m)^ +(?:-., )?(--[a-z-]+)`).FindAllStringSubmatch(finish(t, inScratch(t, nil, "run", "--help")).stdout, -1)
	require.NotEmpty(t, commands)
	require.NotEmpty(t, flags)
	for _, match := range append(commands, flags...) {
		if name := match[1]; strings.TrimPrefix(name, "--") != "help" {
			assert.Regexp(t, "`"+name+"[ `]", manual)
		}
	}
}

func TestCompletionOffersMachinesAndChoices(t *testing.T) {
	set := editortest.SetStage(t, stage.Plan{Remotes: []stage.Remote{{ID: "devbox", Down: true}}})
	assert.Contains(t, finish(t, program(t, set, "completion", "bash")).stdout, "__complete")
	assert.Contains(t, finish(t, program(t, set, "__complete", "run", "--env", "")).stdout, "devbox\n")
	assert.Contains(t, finish(t, program(t, set, "__complete", "run", "--sandbox", "")).stdout, "read-only\n")
}

func TestAMissingArgumentIsNamed(t *testing.T) {
	assert.Contains(t, finish(t, inScratch(t, nil, "threads", "show")).stderr, "usage: agent-sidecar threads show THREAD")
}

func TestTrustEndsItsLine(t *testing.T) {
	set := editortest.SetStage(t, stage.Plan{})
	assert.Regexp(t, `no hooks .*\n$`, finish(t, program(t, set, "trust")).stdout)
}
