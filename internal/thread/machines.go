package thread

import (
	"time"

	"agent-sidecar/internal/machine"
)

// A Machine is an Environment, and what one thread has there.
type Machine struct {
	Environment
	// Route says briefly, and with no secret, how it is reached.
	Route    string `json:"route"`
	Selected bool   `json:"selected,omitzero"`
	Primary  bool   `json:"primary,omitzero"`
	// Folder is where the thread works there, or would. It may begin with ~, and is empty if the machine decides.
	Folder    string     `json:"folder,omitzero"`
	Mirror    bool       `json:"mirror,omitzero"`
	Forwards  []Forward  `json:"forwards"`
	Terminals []Terminal `json:"terminals"`
}

// A NewMachine is one for environments.toml. Its fields are the flags of `env add`.
type NewMachine struct {
	ID          string   `json:"id"`
	SSH         string   `json:"ssh,omitzero"`
	SSHArgs     []string `json:"sshArgs,omitempty"`
	Container   string   `json:"container,omitzero"`
	Engine      string   `json:"engine,omitzero"`
	User        string   `json:"user,omitzero"`
	Pod         string   `json:"pod,omitzero"`
	Namespace   string   `json:"namespace,omitzero"`
	Context     string   `json:"context,omitzero"`
	Program     []string `json:"program,omitempty"` // and its arguments
	Folder      string   `json:"folder,omitzero"`
	Mirror      bool     `json:"mirror,omitzero"`
	Everywhere  bool     `json:"everywhere,omitzero"`
	SandboxMode string   `json:"sandboxMode,omitzero"`
}

// A Job is a detached command that runs on a machine, for any thread.
type Job struct {
	JobID     string    `json:"jobId"`
	ThreadID  string    `json:"threadId"`
	Command   string    `json:"command"`
	StartedAt time.Time `json:"startedAt"`
}

// A FileInfo says what is at a path on a machine.
type FileInfo struct {
	EnvironmentID string       `json:"environmentId"`
	URI           machine.Path `json:"uri"`
	// Path is relative to the thread's folder there, if it lies in that.
	Path string `json:"path"`
	Kind string `json:"kind"` // file, directory, special or missing
	Size int64  `json:"size"`
	// Version identifies a file's content. Only a load or a write gives it.
	Version string `json:"version,omitzero"`
}

// A LoadedFile is a file's exact bytes. What is no file has none.
type LoadedFile struct {
	FileInfo
	Data []byte `json:"data"`
}

// A Folder lists what is in one, by name.
type Folder struct {
	FileInfo
	Entries   []FolderEntry `json:"entries"`
	Truncated bool          `json:"truncated,omitzero"`
}

// A FolderEntry is a name in a Folder.
type FolderEntry struct {
	Name string `json:"name"`
	Kind string `json:"kind"` // file or directory
}
