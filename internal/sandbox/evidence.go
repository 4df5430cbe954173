package sandbox

import (
	"regexp"
	"slices"
	"strings"
	"sync"
)

// How programs report each kind of obstacle.
var (
	SaysReadOnly = sign(`(?i:read-only file system)|\bEROFS\b`)
	SaysRefused  = sign(`(?i:permission denied|operation not permitted)|\b(EACCES|EPERM)\b`)
	SaysOffline  = sign(`(?i:network is unreachable|could not resolve host|failure in name resolution)|\b(EAI_AGAIN|ENETUNREACH)\b`)
	SaysNoFolder = sign(`(?i:not a directory)|\bENOTDIR\b`)
	SaysConnect  = sign(`(?i:connect|connrefused)`)
)

// sign compiles its pattern on first use, which keeps that out of start-up.
func sign(pattern string) func(string) bool {
	compiled := sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(pattern) })
	return func(text string) bool { return compiled().MatchString(text) }
}

// Evidence returns the line of a denied command's output that best shows what it wanted.
func Evidence(output string) string {
	lines := strings.Split(strings.TrimSpace(output), "\n")
	for _, says := range []func(string) bool{SaysReadOnly, SaysOffline, SaysRefused, SaysConnect, SaysNoFolder} {
		for _, line := range slices.Backward(lines) {
			if says(line) {
				return strings.TrimSpace(line)
			}
		}
	}
	return lines[len(lines)-1]
}
