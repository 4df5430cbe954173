package transfer

import (
	"crypto/sha256"
	"fmt"

	"agent-sidecar/internal/lazy"
	"agent-sidecar/internal/machine"
)

var stagingName = lazy.Regexp(`^\.agent-sidecar-[0-9a-f]{24}\.part$`)

// StagingName names the folder in which a copy is put together. It is the same
// for the same copy of unchanged files, so that a later run finds what has arrived.
func StagingName(root machine.Path, entries []Entry) string {
	digest := sha256.New()
	fmt.Fprint(digest, root)
	for _, e := range entries {
		fmt.Fprintf(digest, "\x00%s\x00%s\x00%s\x00%s", e.Name, e.Kind, e.Target, e.Stamp)
	}
	return fmt.Sprintf(".agent-sidecar-%.12x.part", digest.Sum(nil))
}

// IsStaging reports whether name is a StagingName.
func IsStaging(name string) bool { return stagingName().MatchString(name) }
