package confine

import "agent-sidecar/internal/sandbox"

// Layout returns the rules of the sandbox, and whether they are mounts, which
// hold for the file that was there at the start and not for its name.
func (c *Confinement) Layout() (layout sandbox.Layout, byMounts bool) {
	if c == nil {
		return nil, false
	}
	return c.layout, c.backend == sandbox.Bubblewrap
}
