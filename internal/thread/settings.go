// Package thread is the vocabulary of a conversation: its settings, what
// happens in it, and what it asks of the user. Sessions produce these values;
// editors show them and the rollout stores them.
package thread

import (
	"reflect"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"agent-sidecar/internal/sandbox"
)

// MaxSchemaSize bounds an output schema, and that of a dynamic tool.
const MaxSchemaSize = 1 << 20

// Settings are the rules that a turn runs under.
type Settings struct {
	Model           string          `json:"model"`
	Provider        string          `json:"provider"`
	ReasoningEffort string          `json:"reasoningEffort,omitzero"`
	Mode            Mode            `json:"mode"`
	ApprovalPolicy  ApprovalPolicy  `json:"approvalPolicy"`
	SandboxMode     sandbox.Mode    `json:"sandboxMode"`
	Network         sandbox.Network `json:"network"`
	Environments    []Selection     `json:"environments"` // the first is the primary
	// RemovedPrimary is a primary that is no longer configured. While it is set, there is
	// no primary: no other machine takes the work that would have gone to that one.
	RemovedPrimary string `json:"removedPrimary,omitzero"`
	// ExtraRoots are folders that belong to the workspace beside each selection's own roots.
	ExtraRoots   []FileRef      `json:"extraRoots,omitempty"`
	DynamicTools []DynamicTool  `json:"dynamicTools"`
	OutputSchema jsontext.Value `json:"outputSchema,omitzero"`
}

// An Update replaces the Settings that it names.
type Update struct {
	Model           *string          `json:"model,omitzero"`
	Provider        *string          `json:"provider,omitzero"`
	ReasoningEffort *string          `json:"reasoningEffort,omitzero"` // "" is the model's default
	Mode            *Mode            `json:"mode,omitzero"`
	ApprovalPolicy  *ApprovalPolicy  `json:"approvalPolicy,omitzero"`
	SandboxMode     *sandbox.Mode    `json:"sandboxMode,omitzero"`
	Network         *sandbox.Network `json:"network,omitzero"`
	Environments    *[]Selection     `json:"environments,omitzero"`
	ExtraRoots      *[]FileRef       `json:"extraRoots,omitzero"`
	DynamicTools    *[]DynamicTool   `json:"dynamicTools,omitzero"`
	OutputSchema    jsontext.Value   `json:"outputSchema,omitzero"` // null removes it
}

// ChangesNothing reports whether u names no setting.
func (u Update) ChangesNothing() bool { return reflect.ValueOf(u).IsZero() }

// UnmarshalJSONFrom refuses unknown names: a misspelt one would leave a looser rule in force.
func (u *Update) UnmarshalJSONFrom(dec *jsontext.Decoder) error {
	type plain Update
	return json.UnmarshalDecode(dec, (*plain)(u), json.RejectUnknownMembers(true))
}

// Mode is a way of collaborating.
type Mode string

// In PlanMode nothing can be changed, and the turn ends in a proposal.
const (
	DefaultMode Mode = "default"
	PlanMode    Mode = "plan"
)

// ApprovalPolicy says when the user is asked.
type ApprovalPolicy string

// The policies, from most prompts to none.
const (
	Untrusted ApprovalPolicy = "untrusted"
	OnRequest ApprovalPolicy = "on-request"
	Never     ApprovalPolicy = "never"
)

// A DynamicTool is a tool that the editor implements.
type DynamicTool struct {
	Name        string         `json:"name"`
	Description string         `json:"description"`
	InputSchema jsontext.Value `json:"inputSchema"`
	// ReadOnly promises that it changes nothing, so plan mode offers it too.
	ReadOnly bool `json:"readOnly,omitzero"`
}
