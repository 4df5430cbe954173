package sandbox

import (
	"slices"
	"strings"
)

// DenialTail is how much of a command's last output [Confinement.Denied] wants.
const DenialTail = 8 << 10

// Denied guesses, from how a command ended, whether the sandbox made it fail.
// It looks only for the errors that this sandbox can cause.
func (c *Confinement) Denied(exitCode int, tail []byte) bool {
	if c == nil || exitCode == 0 {
		return false
	}
	output := strings.ToLower(string(tail))
	mentions := func(signs ...string) bool {
		return slices.ContainsFunc(signs, func(sign string) bool { return strings.Contains(output, sign) })
	}
	if c.network != Open && mentions("network is unreachable", "could not resolve host", "failure in name resolution", "eai_again") {
		return true
	}
	switch c.backend {
	case Bubblewrap:
		namesHidden := func(r rule) bool { return r.access == hidden && mentions(strings.ToLower(r.path.Base())) }
		return mentions("read-only file system", "erofs") ||
			mentions("permission denied", "connect") && slices.ContainsFunc(c.layout, namesHidden)
	default:
		return mentions("permission denied", "operation not permitted", "eacces", "eperm")
	}
}
