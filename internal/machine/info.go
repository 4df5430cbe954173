package machine

// Info is what a machine says about itself once it is reached.
type Info struct {
	OS    string // as in runtime.GOOS
	Shell Shell
	Cwd   Path // the executor's own
	Home  Path
	// ResolvedHome is Home with its links followed, if the machine says.
	ResolvedHome Path
	TempDirs     []Path
	// OwnTempName names the folder in each of TempDirs that holds confined commands' own, if the machine has one.
	OwnTempName string
	Version     string // of the executor
}

// Shell is the user's shell on a machine.
type Shell struct {
	Name string
	Path string
}

// SandboxSupport says how well a machine can confine a command.
type SandboxSupport struct {
	// Backend is empty when the machine cannot confine anything.
	Backend string
	// Caveat says, for the user, what does not work under Backend or why there is none.
	Caveat string
	// Gap says what a command could get past Backend on this machine. The user has to accept that.
	Gap string
}

// A SandboxFinding is one thing that a sandbox promises of a command, as it was seen in a trial.
type SandboxFinding struct {
	Claim string `json:"claim"` // such as "cannot read a hidden file"
	// Failure says what happened instead. It is empty if the claim holds.
	Failure string `json:"failure,omitzero"`
}
