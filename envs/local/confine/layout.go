package confine

import (
	"agent-sidecar/envs/local/guard/ledger"
	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/sandbox"
)

// Layout returns the rules of the sandbox, the build caches that it opens, and what records the command's changes, if anything does.
// byMounts says that only mounts enforce the rules, which hold for the file that was there at the start and not for its name.
func (c *Confinement) Layout() (layout sandbox.Layout, caches machine.Path, author *ledger.Author, byMounts bool) {
	if c == nil {
		return nil, "", nil, false
	}
	return c.layout, c.caches.Folder(), c.author, c.backend == sandbox.Bubblewrap && c.author == nil
}
