// Package execproto is the wire format between a sidecar and an exec-server.
// It is Codex's, with additions that a server announces as capabilities.
// Members marked "ours" are such additions; Codex ignores them.
package execproto

import (
	"cmp"

	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/rpc"
	"agent-sidecar/internal/secret"
)

// Requests about the session and the machine.
const (
	Initialize            rpc.Method[InitializeParams, InitializeResult] = "initialize"
	EnvironmentInfo       rpc.Method[Empty, Info]                        = "environment/info"
	EnvironmentStatus     rpc.Method[Empty, Status]                      = "environment/status"
	EnvironmentSandbox    rpc.Method[SandboxParams, SandboxSupport]      = "environment/sandbox"
	EnvironmentTrySandbox rpc.Method[SandboxParams, SandboxFindings]     = "environment/trySandbox"
	EnvironmentSecrets    rpc.Method[SecretsParams, Secrets]             = "environment/secrets"
	SessionClose          rpc.Method[Empty, Empty]                       = "session/close"
)

// Notifications about the session.
const (
	Initialized      = "initialized"
	SessionHeartbeat = "session/heartbeat"
	// SessionOutdated says that the answers to standing questions may no longer hold.
	SessionOutdated = "session/outdated"
)

// Our capabilities, beside those of the file system.
const (
	CanCloseSession = "sessionClose"
	CanHeartbeat    = "sessionHeartbeat"
	CanProbeSandbox = "environmentSandbox"
	CanTrySandbox   = "environmentTrySandbox"
	CanLogIn        = "processLogin"
	CanFindSecrets  = "environmentSecrets"
	CanStand        = "standingQuestions"
	CanAcknowledge  = "processAcknowledge"
	CanCloseStdin   = "processCloseStdin"
	CanSizeTerminal = "processTerminalSize"
	CanAwaitTree    = "processWholeTree"
	CanAskForDials  = "processDial"
	// CanEndGracefully says that terminate sends SIGTERM before SIGKILL, to the whole tree.
	CanEndGracefully = "processGracefulTerminate"
	CanNameSignal    = "processExitSignal"
	// CanGuardHome says that a sandbox hides credential stores, and drops a default root that holds the home folder.
	CanGuardHome = "sandboxGuardHome"
)

// Empty is the params or the result of a method that has none.
type Empty struct{}

// InitializeParams open a session, or resume one.
type InitializeParams struct {
	ClientName      string `json:"clientName"`
	ResumeSessionID string `json:"resumeSessionId,omitzero"`
	// HeartbeatMs (ours) asks for heartbeats at that interval, and promises the same.
	HeartbeatMs int64 `json:"heartbeatMs,omitzero"`
}

// InitializeResult names the session.
type InitializeResult struct {
	SessionID string `json:"sessionId"`
	Info      *Info  `json:"environmentInfo,omitzero"`
	// LingerMs (ours) is how long the session outlasts its connection.
	LingerMs *int64 `json:"lingerMs,omitzero"`
}

// Status is the answer to a ping.
type Status struct {
	Status string `json:"status"`
}

// SandboxParams name a back end, or none for the best.
type SandboxParams struct {
	Backend string `json:"backend,omitzero"`
}

// SandboxSupport is a machine.SandboxSupport.
type SandboxSupport struct {
	Backend string `json:"backend"`
	Caveat  string `json:"caveat,omitzero"`
	Gap     string `json:"gap,omitzero"`
}

// SandboxFindings are what a trial of a sandbox has shown.
type SandboxFindings struct {
	Findings []machine.SandboxFinding `json:"findings"`
}

// SecretsParams say how many folders to search below each root.
type SecretsParams struct {
	Roots    []machine.Path `json:"roots"`
	Folders  int            `json:"folders"`
	Standing bool           `json:"standing,omitzero"` // asks for SessionOutdated
	Confined
}

// Secrets are the values that the client keeps from its model.
type Secrets struct {
	Values []secret.Value `json:"values"`
}

// Shell is a machine.Shell.
type Shell struct {
	Name string `json:"name"`
	Path string `json:"path"`
}

// Info describes an executor and its machine. Only Shell is sure to be there.
type Info struct {
	Shell        Shell           `json:"shell"`
	Version      string          `json:"executorVersion,omitzero"`
	OS           string          `json:"platformOs,omitzero"`
	Cwd          machine.Path    `json:"cwd,omitzero"`
	Home         machine.Path    `json:"userHomeDir,omitzero"`
	ResolvedHome machine.Path    `json:"resolvedHomeDir,omitzero"` // ours
	TempDir      machine.Path    `json:"tempDir,omitzero"`
	TempDirs     []machine.Path  `json:"temporaryDirectories"`
	OwnTempName  string          `json:"ownTempName,omitzero"` // ours
	Capabilities map[string]bool `json:"capabilities"`
}

// NewInfo returns the wire form of a machine's description.
func NewInfo(info machine.Info, capabilities []string) Info {
	wire := Info{
		Shell: Shell(info.Shell), Version: info.Version, OS: info.OS,
		Cwd: info.Cwd, Home: info.Home, ResolvedHome: info.ResolvedHome, TempDir: cmp.Or(info.TempDirs...), TempDirs: info.TempDirs,
		OwnTempName: info.OwnTempName, Capabilities: make(map[string]bool, len(capabilities)),
	}
	if info.OS == "darwin" {
		wire.OS = "macos"
	}
	for _, name := range capabilities {
		wire.Capabilities[name] = true
	}
	return wire
}

// Machine undoes NewInfo.
func (wire Info) Machine() machine.Info {
	info := machine.Info{
		Shell: machine.Shell(wire.Shell), Version: wire.Version, OS: wire.OS,
		Cwd: cmp.Or(wire.Cwd, "/"), Home: wire.Home, ResolvedHome: wire.ResolvedHome, TempDirs: wire.TempDirs, OwnTempName: wire.OwnTempName,
	}
	if wire.OS == "macos" {
		info.OS = "darwin"
	}
	if len(info.TempDirs) == 0 && wire.TempDir != "" {
		info.TempDirs = []machine.Path{wire.TempDir}
	}
	return info
}
