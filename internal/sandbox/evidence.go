package sandbox

import (
	"slices"
	"strings"

	"agent-sidecar/internal/lazy"
)

// These report whether text is how programs complain of each kind of obstacle.
var (
	SaysReadOnly = lazyMatcher(`(?i:read-only file system)|\bEROFS\b`)
	SaysRefused  = lazyMatcher(`(?i:permission denied|operation not permitted)|\b(EACCES|EPERM)\b`)
	SaysOffline  = lazyMatcher(`(?i:network is unreachable|could not resolve host|failure in name resolution)|\b(EAI_AGAIN|ENETUNREACH)\b`)
	SaysNoFolder = lazyMatcher(`(?i:not a directory)|\bENOTDIR\b`)
	SaysBusy     = lazyMatcher(`(?i:resource busy)|\bEBUSY\b`)
	SaysConnect  = lazyMatcher(`(?i:connect|connrefused)`)
)

// lazyMatcher compiles its pattern on first use, which keeps that out of start-up.
func lazyMatcher(pattern string) func(string) bool {
	compiled := lazy.Regexp(pattern)
	return func(text string) bool { return compiled().MatchString(text) }
}

// Evidence returns the line of a denied command's output that best shows what it wanted.
func Evidence(output string) string {
	lines := strings.Split(strings.TrimSpace(output), "\n")
	for _, says := range []func(string) bool{SaysReadOnly, SaysOffline, SaysRefused, SaysBusy, SaysConnect, SaysNoFolder} {
		for _, line := range slices.Backward(lines) {
			if says(line) {
				return strings.TrimSpace(line)
			}
		}
	}
	return lines[len(lines)-1]
}

// These match git's complaints of a config, or a file of the working tree, that it could not write.
var (
	saysGitLeftConfig = lazyMatcher(`error: could not (lock|write) config file .*` + gitObstacle)
	SaysGitLeftFile   = lazyMatcher(`(error|warning|fatal): (unable to (unlink( old)?|create (file|symlink))|cannot create directory at|failed to remove) .*` + gitObstacle)
)

const gitObstacle = `: (Read-only file system|Permission denied|Operation not permitted|(Device or r|R)esource busy)`

// BlockedGitWrite returns the line in which git says so, if any. Git, and programs that run it, often succeed all the same.
func BlockedGitWrite(output string) string {
	for line := range strings.Lines(output) {
		if saysGitLeftConfig(line) || SaysGitLeftFile(line) {
			return strings.TrimSpace(line)
		}
	}
	return ""
}
