package machine

// A Takeback is a file that was written while a confined command ran, and has been
// set aside because one of the user's tools would run it without asking.
type Takeback struct {
	Path Path `json:"path"`
	// Reason completes "it was taken back, because …".
	Reason string `json:"reason"`
	// KeptAt is where that version is now. It is empty if the file could not be moved.
	KeptAt  Path   `json:"keptAt,omitzero"`
	Failure string `json:"failure,omitzero"`
	// Stopped means that the file kept coming back, so the command was ended.
	Stopped bool `json:"stopped,omitzero"`
}
