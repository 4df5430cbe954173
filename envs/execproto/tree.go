package execproto

import (
	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/rpc"
)

// CanIndexTree is the capability for all of this file, and for a process's watch and checkpoint.
const CanIndexTree = "treeIndex"

// CanRecoverTree is the capability for TreeRecover.
const CanRecoverTree = "treeRecover"

// Requests to a machine's envs.Tree. All are ours.
const (
	TreeCheckpoint rpc.Method[CheckpointParams, machine.Checkpoint] = "tree/checkpoint"
	TreeWatch      rpc.Method[TreeWatchParams, Empty]               = "tree/watch"
	TreeDisown     rpc.Method[DisownParams, Empty]                  = "tree/disown"
	TreeRecover    rpc.Method[RecoverParams, Recovered]             = "tree/recover"
	TreeVersions   rpc.Method[VersionsParams, Versions]             = "tree/versions"
	TreeGaps       rpc.Method[GapsParams, Gaps]                     = "tree/gaps"
	TreeFind       rpc.Method[FindParams, Found]                    = "tree/find"
)

// TreePrepare is a notification from the client.
const TreePrepare = "tree/prepare"

// PrepareParams name the folders to index.
type PrepareParams struct {
	Roots  []machine.Path `json:"roots"`
	Hidden machine.Hidden `json:"hidden,omitzero"`
}

// CheckpointParams ask what an owner's running commands have changed.
type CheckpointParams struct {
	Owner string `json:"owner"`
	Stop  bool   `json:"stop,omitzero"`
}

// TreeWatchParams have an owner's running commands watched again.
type TreeWatchParams struct {
	Watch machine.Watch `json:"watch"`
	Confined
}

// DisownParams are a file as the user has saved it.
type DisownParams struct {
	Path  machine.Path `json:"path"`
	Saved []byte       `json:"saved"`
}

// RecoverParams name the turn whose checkpoint never arrived.
type RecoverParams struct {
	Owner string `json:"owner"`
	Turn  string `json:"turn"`
}

// Recovered has no checkpoint if the executor knows nothing of that turn.
type Recovered struct {
	Checkpoint *machine.Checkpoint `json:"checkpoint,omitzero"`
}

// VersionsParams ask for data that a checkpoint left out.
type VersionsParams struct {
	Owner string        `json:"owner"`
	Sums  []machine.Sum `json:"sums"`
}

// Versions holds the data of the first sums: as many as fit a message, and at least one.
type Versions struct {
	Data [][]byte `json:"data"`
}

// GapsParams ask which of some paths no checkpoint would cover.
type GapsParams struct {
	Roots []machine.Path `json:"roots"`
	Paths []machine.Path `json:"paths"`
	Confined
}

// Gaps are the paths that are not covered.
type Gaps struct {
	Gaps []machine.Gap `json:"gaps"`
}

// FindParams look for files by a few letters of their names.
type FindParams struct {
	Dir   machine.Path `json:"dir"`
	Query string       `json:"query"`
	Limit int          `json:"limit"`
	Confined
}

// Found are the files that match, the best first.
type Found struct {
	Paths []machine.Path `json:"paths"`
}
