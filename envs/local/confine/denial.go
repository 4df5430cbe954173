package confine

import (
	"io/fs"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync"

	"agent-sidecar/internal/machine"
)

// DenialTail is how much of a command's last output [Confinement.Denied] wants.
const DenialTail = 8 << 10

// How programs report each kind of obstacle.
var (
	saysReadOnly = sign(`(?i:read-only file system)|\bEROFS\b`)
	saysRefused  = sign(`(?i:permission denied|operation not permitted)|\b(EACCES|EPERM)\b`)
	saysOffline  = sign(`(?i:network is unreachable|could not resolve host|failure in name resolution)|\b(EAI_AGAIN|ENETUNREACH)\b`)
	saysNoFolder = sign(`(?i:not a directory)|\bENOTDIR\b`)
	saysConnect  = sign(`(?i:connect|connrefused)`)
)

// sign compiles its pattern on first use, which keeps that out of start-up.
func sign(pattern string) func(string) bool {
	compiled := sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(pattern) })
	return func(text string) bool { return compiled().MatchString(text) }
}

// Denied guesses, from how a command ended, whether the sandbox made it fail.
// It looks only for the errors that this sandbox can cause.
func (c *Confinement) Denied(exitCode int, tail []byte) bool {
	if c == nil || exitCode == 0 {
		return false
	}
	output := string(tail)
	switch {
	case c.network != Open && saysOffline(output):
		return true
	case c.backend != Bubblewrap:
		return saysRefused(output)
	default:
		return saysReadOnly(output) || slices.ContainsFunc(strings.Split(output, "\n"), c.layout.blamesMask)
	}
}

// blamesMask reports whether a line complains of a file or socket that bubblewrap hides.
// A socket has to be named in full, since they have names such as "bus" and "0".
func (l layout) blamesMask(line string) bool {
	refused := saysRefused(line)
	return (refused || saysConnect(line) || saysNoFolder(line)) && slices.ContainsFunc(l, func(r rule) bool {
		switch {
		case r.store && r.kind.IsDir():
			return strings.Contains(line, r.path.Base()+"/") || refused && namesEntry(line, r.path)
		case r.access != hidden || r.kind.IsDir(): // a hidden folder is merely empty
			return false
		case r.kind == fs.ModeSocket:
			return strings.Contains(line, string(r.path))
		default:
			return refused && strings.Contains(line, r.path.Base())
		}
	})
}

// namesEntry reports whether a line names an entry of dir as a command that works there would.
func namesEntry(line string, dir machine.Path) bool {
	entries, _ := os.ReadDir(string(dir))
	return slices.ContainsFunc(entries, func(entry fs.DirEntry) bool { return strings.Contains(line, " "+entry.Name()+":") })
}

// Evidence returns the line of a denied command's output that best shows what it wanted.
func Evidence(output string) string {
	lines := strings.Split(strings.TrimSpace(output), "\n")
	for _, says := range []func(string) bool{saysReadOnly, saysOffline, saysRefused, saysConnect, saysNoFolder} {
		for _, line := range slices.Backward(lines) {
			if says(line) {
				return strings.TrimSpace(line)
			}
		}
	}
	return lines[len(lines)-1]
}
