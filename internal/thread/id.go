package thread

import (
	"crypto/rand"
	"encoding/hex"
)

// NewID returns a new id for a thread, a turn, an item or an approval.
func NewID() string {
	var id [8]byte
	_, _ = rand.Read(id[:]) // it never fails
	return hex.EncodeToString(id[:])
}
