package wire

import "agent-sidecar/internal/thread"

// ModelCheckParams is a provider to try, before it is saved.
type ModelCheckParams struct {
	thread.ModelSetup
	// Key is used for this request alone.
	Key string `json:"key,omitzero"`
}

// Models lists a provider's models.
type Models struct {
	Models []thread.ModelInfo `json:"models"`
}
