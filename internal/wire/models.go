package wire

import "agent-sidecar/internal/thread"

// ModelCheckParams is a provider to try, before it is saved.
type ModelCheckParams struct {
	thread.ModelSetup
	// Key is used for this request alone.
	Key string `json:"key,omitzero"`
}

// ModelSaveParams is the model for new threads.
type ModelSaveParams struct {
	thread.ModelSetup
	// Key is stored for every client.
	Key string `json:"key,omitzero"`
}

// ForgetKeysParams names the provider whose stored key is to go. Without one, all go.
type ForgetKeysParams struct {
	Provider string `json:"provider,omitzero"`
}

// Models lists a provider's models.
type Models struct {
	Models []thread.ModelInfo `json:"models"`
}
