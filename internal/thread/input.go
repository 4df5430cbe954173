package thread

import "agent-sidecar/internal/machine"

// InputType says what a part of a user's message is.
type InputType string

// In TextInput, @path and @environment:path attach a file and $name loads a skill. A message may begin with a SlashCommand.
const (
	TextInput        InputType = "text"        // Text
	FileInput        InputType = "file"        // URI
	SelectionInput   InputType = "selection"   // Text and, if it is from a file, URI, StartLine and EndLine
	ImageInput       InputType = "image"       // MIMEType, Data
	DiagnosticsInput InputType = "diagnostics" // Diagnostics
)

// Input is one part of a user's message.
type Input struct {
	Type InputType `json:"type"`
	Text string    `json:"text,omitzero"`

	EnvironmentID string       `json:"environmentId,omitzero"` // of URI; local by default
	URI           machine.Path `json:"uri,omitzero"`
	StartLine     int          `json:"startLine,omitzero"` // from 1
	EndLine       int          `json:"endLine,omitzero"`   // inclusive

	MIMEType string `json:"mimeType,omitzero"`
	Data     []byte `json:"data,omitzero"`

	Diagnostics []Diagnostic `json:"diagnostics,omitempty"`
}

// A Diagnostic is a problem that the editor sees in a local file.
type Diagnostic struct {
	URI      machine.Path `json:"uri"`
	Line     int          `json:"line"`     // from 1
	Severity string       `json:"severity"` // error, warning, info or hint
	Message  string       `json:"message"`
	Source   string       `json:"source,omitzero"`
}
