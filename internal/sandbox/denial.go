package sandbox

import (
	"bytes"
	"slices"
)

// DenialTail is how much of a command's last output [Confinement.Denied] wants.
const DenialTail = 8 << 10

// Denied guesses, from how a command ended, whether the sandbox made it fail.
func (c *Confinement) Denied(exitCode int, tail []byte) bool {
	if c == nil || exitCode == 0 {
		return false
	}
	tail = bytes.ToLower(tail)
	return slices.ContainsFunc([]string{"read-only file system", "permission denied", "operation not permitted"},
		func(sign string) bool { return bytes.Contains(tail, []byte(sign)) })
}
