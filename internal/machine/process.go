package machine

import (
	"errors"
	"fmt"
	"path"
	"slices"
)

// ErrInvalidCommand marks a Command that no machine could start.
var ErrInvalidCommand = errors.New("invalid command")

// What a process may be unable to do.
var (
	ErrStdinClosed = errors.New("the process takes no input")
	ErrNoTerminal  = errors.New("the process has no terminal")
)

// A Command is a process to start.
type Command struct {
	Argv []string
	Arg0 string // replaces Argv[0] as the name that the process sees
	Cwd  Path

	// The child's variables are those of the executor that EnvPolicy lets
	// through (none if it is nil), overlaid with Env.
	EnvPolicy *EnvPolicy
	Env       map[string]string
	// Login says whether it inherits from the user's interactive login shell in place of the
	// executor. Nil leaves that to the executor. It may be true only if Argv[0] is a shell.
	Login *bool

	TTY       bool
	Size      Size // of the terminal; zero means 24 by 80
	PipeStdin bool // without it or TTY, stdin is the null device

	// WholeTree keeps the process open while any descendant lives, even one that
	// holds none of its streams. An executor that cannot tell ignores it.
	WholeTree bool

	// SecretRoots asks for Events with the secrets in files below these folders,
	// which the process may have written and printed. Codex's executor sends none.
	SecretRoots []Path

	// ReportPorts asks for an Event for each port on which it keeps listening. Only our executor on Linux sends them.
	ReportPorts bool

	// Watch asks for a Checkpoint with the Exit. The command starts once the old
	// content of what it may change is safe. Codex's executor ignores it.
	Watch *Watch

	// After is the ID of a Push. The command starts once that has arrived, or not at all.
	After string

	// Job detaches the command: it outlives the Environment. Codex's executor cannot do that.
	Job *Job
}

// Validate refuses a Command that lacks what every process needs.
func (c Command) Validate() error {
	if len(c.Argv) == 0 || c.Cwd == "" {
		return fmt.Errorf("%w: it needs a program and a working directory", ErrInvalidCommand)
	}
	return nil
}

// WithLoginFlag is for a machine that cannot give a Command the variables that Login
// asks for. Its shell then reads the user's profile itself.
func (c Command) WithLoginFlag() Command {
	if c.Login != nil && *c.Login && len(c.Argv) > 0 {
		c.Argv = slices.Insert(slices.Clone(c.Argv), 1, "-l")
	}
	c.Login = nil
	return c
}

// Size is a terminal's size in cells.
type Size struct {
	Rows uint16 `json:"rows"`
	Cols uint16 `json:"cols"`
}

// EnvPolicy chooses the variables that a child inherits from its executor.
// Patterns are globs that ignore case.
type EnvPolicy struct {
	Inherit               string            `json:"inherit"               toml:"inherit"` // all, core or none
	IgnoreDefaultExcludes bool              `json:"ignoreDefaultExcludes" toml:"ignore_default_excludes"`
	Exclude               []string          `json:"exclude"               toml:"exclude"`
	Set                   map[string]string `json:"set"                   toml:"set"`
	IncludeOnly           []string          `json:"includeOnly"           toml:"include_only"`
}

// Validate refuses a policy that would hide less than its author meant.
func (p *EnvPolicy) Validate() error {
	if !slices.Contains([]string{"", "all", "core", "none"}, p.Inherit) {
		return fmt.Errorf("inherit is %q, not all, core or none", p.Inherit)
	}
	for _, pattern := range slices.Concat(p.Exclude, p.IncludeOnly) {
		if _, err := path.Match(pattern, ""); err != nil {
			return fmt.Errorf("variables %q: %w", pattern, err)
		}
	}
	return nil
}

// Stream names a source of output.
type Stream string

// A process on a terminal has one stream; any other has two.
const (
	Stdout Stream = "stdout"
	Stderr Stream = "stderr"
	PTY    Stream = "pty"
)

// An Event is one thing that a process did. Exactly one of Data, Dropped, Dial,
// Secrets, Warning, Listening, TakenBack and Exit is set.
type Event struct {
	Stream Stream
	Data   []byte

	// Dropped marks a gap: output was lost here, while the link was down.
	Dropped bool

	Dial *Dial

	// Secrets may be in the output so far. See Command.SecretRoots.
	Secrets []Secret

	// Warning tells the user what is amiss with the way that the process was started.
	Warning string

	// Listening is a TCP port of its localhost. See Command.ReportPorts.
	Listening uint16

	// TakenBack comes only from a confined Command with a Watch, at any time until its last descendant has ended.
	TakenBack []Takeback

	// Exit comes once, after the process's own output. Its children's may follow.
	Exit *Exit
}

// A Secret is one value to keep from the model, on one line.
type Secret struct {
	// Name is the variable or key that holds it, if any.
	Name string `json:"name,omitzero"`
	Text string `json:"text"`
}

// A Dial is a confined process's wish to reach a host. It waits for an answer.
type Dial struct {
	ID       string
	Protocol string // http or https
	Host     string
	Port     int
}

// Exit is how a process ended.
type Exit struct {
	Code          int    // 128+n after signal n
	Signal        string // such as SIGKILL; empty if there was none or the executor does not say
	SandboxDenied bool   // it failed, and the sandbox is the likely cause
	// RefusedInTemp is the last name at the top of a temporary folder that the sandbox has kept from it.
	RefusedInTemp Path
	// Checkpoint is empty unless the Command had a Watch.
	Checkpoint Checkpoint
}
