package tool

import "sync"

// Each group is built on first use, and never changes.
var (
	// General tools need no machine.
	General = sync.OnceValue(func() []*Tool {
		return []*Tool{updatePlan()}
	})
	// OnMachine tools need a selected environment.
	OnMachine = sync.OnceValue(func() []*Tool {
		return []*Tool{execCommand(), writeStdin(), readFile(), viewImage(), forwardPort()}
	})
	// ForRemotes need a machine that can take time to start.
	ForRemotes = sync.OnceValue(func() []*Tool {
		return []*Tool{waitForEnvironment()}
	})
	// ForSubagents start them and wait for them. ToSubagents are of use only once there has been one.
	ForSubagents = sync.OnceValue(func() []*Tool {
		return []*Tool{spawnAgent(), waitAgent()}
	})
	ToSubagents = sync.OnceValue(func() []*Tool {
		return []*Tool{messageAgent()}
	})
	// ForQuestions need a client that can put one.
	ForQuestions = sync.OnceValue(func() []*Tool {
		return []*Tool{askUser()}
	})
	// ForSkills are offered when there is a skill.
	ForSkills = sync.OnceValue(func() []*Tool {
		return []*Tool{loadSkill()}
	})
	// Editing tools change files, so plan mode leaves them out.
	Editing = sync.OnceValue(func() []*Tool {
		return []*Tool{applyPatch(), editFile()}
	})
	// BetweenMachines tools need two selected environments, and change files.
	BetweenMachines = sync.OnceValue(func() []*Tool {
		return []*Tool{copyFiles()}
	})
	// WebFetch needs a host that the turn could reach, and WebSearch a provider that can search.
	WebFetch  = sync.OnceValue(webFetch)
	WebSearch = sync.OnceValue(webSearch)
)
