package wire

import (
	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"agent-sidecar/internal/thread"
)

// Machines lists every known machine, as one thread sees it.
type Machines struct {
	Machines []thread.Machine `json:"machines"`
}

// MachineAddParams describe a machine for a thread's project.
type MachineAddParams struct {
	ThreadID string `json:"threadId"`
	thread.NewMachine
}

// UnmarshalJSONFrom refuses unknown names, since a misspelt route would mean another machine.
func (p *MachineAddParams) UnmarshalJSONFrom(dec *jsontext.Decoder) error {
	type plain MachineAddParams
	return json.UnmarshalDecode(dec, (*plain)(p), json.RejectUnknownMembers(true))
}

// MachineUseParams give a known machine to a thread and its project.
type MachineUseParams struct {
	ThreadID      string `json:"threadId"`
	EnvironmentID string `json:"environmentId"`
	Folder        string `json:"folder,omitzero"`
	Mirror        bool   `json:"mirror,omitzero"`
	Primary       bool   `json:"primary,omitzero"`
}

// MachineRemoveParams name a machine to forget.
type MachineRemoveParams struct {
	ThreadID      string `json:"threadId"`
	EnvironmentID string `json:"environmentId"`
	// OnlyProject takes it from the thread and its project, and keeps its entry.
	OnlyProject bool `json:"onlyProject,omitzero"`
}

// Report tells the user what was done.
type Report struct {
	Report string `json:"report"`
}

// JobListParams name a machine.
type JobListParams struct {
	EnvironmentID string `json:"environmentId"`
}

// Jobs lists a machine's running jobs, oldest first.
type Jobs struct {
	Jobs []thread.Job `json:"jobs"`
}

// JobParams name a job.
type JobParams struct {
	EnvironmentID string `json:"environmentId"`
	JobID         string `json:"jobId"`
}

// FileWriteParams are what the user saves.
type FileWriteParams struct {
	FileReadParams
	Data []byte `json:"data"`
	// Version is the one that the user has seen. Without it, the file must not exist.
	Version string `json:"version,omitzero"`
}
