package confine

import (
	"agent-sidecar/envs/local/guard/ledger"
	"agent-sidecar/internal/sandbox"
)

// Layout returns the rules of the sandbox, and what records the command's changes, if anything does.
// byMounts says that only mounts enforce the rules, which hold for the file that was there at the start and not for its name.
func (c *Confinement) Layout() (layout sandbox.Layout, author *ledger.Author, byMounts bool) {
	if c == nil {
		return nil, nil, false
	}
	return c.layout, c.author, c.backend == sandbox.Bubblewrap && c.author == nil
}
