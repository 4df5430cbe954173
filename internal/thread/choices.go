package thread

import "agent-sidecar/internal/sandbox"

// Choices are the values that clients offer for a thread's mode and permissions.
type Choices struct {
	Modes            []Choice `json:"modes"`
	SandboxModes     []Choice `json:"sandboxModes"`
	ApprovalPolicies []Choice `json:"approvalPolicies"`
	Presets          []Preset `json:"presets"`
}

// A Choice is one value of a setting, with the words that a user knows it by.
type Choice struct {
	Value       string `json:"value"`
	Label       string `json:"label"`
	Description string `json:"description"`
	// Dangerous means that a client should make it stand out.
	Dangerous bool `json:"dangerous,omitzero"`
}

// Values returns what a setting with these choices may be.
func Values(choices []Choice) []string {
	values := make([]string, len(choices))
	for i, choice := range choices {
		values[i] = choice.Value
	}
	return values
}

// A Preset is a sandbox mode and an approval policy that go well together.
type Preset struct {
	Label          string         `json:"label"`
	SandboxMode    sandbox.Mode   `json:"sandboxMode"`
	ApprovalPolicy ApprovalPolicy `json:"approvalPolicy"`
	// Confirm, if set, is a question to ask before the preset is applied.
	Confirm string `json:"confirm,omitzero"`
}

// SettingChoices returns the choices in the order in which to show them.
func SettingChoices() Choices {
	return Choices{
		Modes: []Choice{
			{Value: string(DefaultMode), Label: "Code", Description: "Reads, edits and runs commands"},
			{Value: string(PlanMode), Label: "Plan", Description: "Changes nothing, and ends in a plan to carry out"},
		},
		SandboxModes: []Choice{
			{Value: string(sandbox.ReadOnly), Label: "Read only", Description: "Commands can read files but write none"},
			{Value: string(sandbox.WorkspaceWrite), Label: "Workspace", Description: "Commands can write in the workspace only"},
			{Value: string(sandbox.FullAccess), Label: "No sandbox", Description: "Commands can do anything that you can", Dangerous: true},
		},
		ApprovalPolicies: []Choice{
			{Value: string(Untrusted), Label: "Ask often", Description: "Before every edit, and every command not known to be safe"},
			{Value: string(OnRequest), Label: "Ask when needed", Description: "To leave the sandbox, and before destructive commands"},
			{Value: string(Never), Label: "Never ask", Description: "What would need asking is refused"},
		},
		Presets: []Preset{
			{Label: "Read only; ask before any change", SandboxMode: sandbox.ReadOnly, ApprovalPolicy: OnRequest},
			{Label: "Ask before each edit and untrusted command", SandboxMode: sandbox.WorkspaceWrite, ApprovalPolicy: Untrusted},
			{Label: "Work in the workspace; ask to go beyond it", SandboxMode: sandbox.WorkspaceWrite, ApprovalPolicy: OnRequest},
			{Label: "Work in the workspace; refuse the rest", SandboxMode: sandbox.WorkspaceWrite, ApprovalPolicy: Never},
			{
				Label: "Full access: no sandbox, no questions", SandboxMode: sandbox.FullAccess, ApprovalPolicy: Never,
				Confirm: "Let the agent do anything on every selected machine?",
			},
		},
	}
}
