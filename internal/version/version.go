// Package version names this build.
package version

// Version is the release that this binary reports, in commands and handshakes.
const Version = "0.2.0"
