package sandbox

import (
	"slices"
	"strings"
)

// DenialTail is how much of a command's last output [Confinement.Denied] wants.
const DenialTail = 8 << 10

// How programs report each kind of obstacle, in lower case.
const (
	readOnlySigns = "read-only file system|erofs"
	refusalSigns  = "permission denied|operation not permitted|eacces|eperm"
	offlineSigns  = "network is unreachable|could not resolve host|failure in name resolution|eai_again"
)

// Denied guesses, from how a command ended, whether the sandbox made it fail.
// It looks only for the errors that this sandbox can cause.
func (c *Confinement) Denied(exitCode int, tail []byte) bool {
	if c == nil || exitCode == 0 {
		return false
	}
	output := strings.ToLower(string(tail))
	namesHidden := func(r rule) bool {
		return r.access == hidden && strings.Contains(output, strings.ToLower(r.path.Base()))
	}
	switch {
	case c.network != Open && mentions(output, offlineSigns):
		return true
	case c.backend == Bubblewrap:
		return mentions(output, readOnlySigns) || mentions(output, refusalSigns+"|connect") && slices.ContainsFunc(c.layout, namesHidden)
	default:
		return mentions(output, refusalSigns)
	}
}

// Evidence returns the line of a denied command's output that best shows what it wanted.
func Evidence(output string) string {
	lines := strings.Split(strings.TrimSpace(output), "\n")
	for _, line := range slices.Backward(lines) {
		if mentions(strings.ToLower(line), readOnlySigns+"|"+refusalSigns+"|"+offlineSigns) {
			return line
		}
	}
	return lines[len(lines)-1]
}

func mentions(text, signs string) bool {
	return slices.ContainsFunc(strings.Split(signs, "|"), func(sign string) bool { return strings.Contains(text, sign) })
}
