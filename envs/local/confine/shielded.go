package confine

import "agent-sidecar/internal/sandbox"

// Shielded reports whether the rewritten command must be started with SIGINT, SIGQUIT and SIGTERM ignored.
// They go to the whole group, and if bwrap died of them, the handlers of the command inside would be cut short.
func (c *Confinement) Shielded() bool { return c != nil && c.backend == sandbox.Bubblewrap }
