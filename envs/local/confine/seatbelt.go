package confine

import (
	_ "embed"
	"fmt"
	"strings"

	"agent-sidecar/internal/sandbox"
)

//go:embed seatbelt.sbpl
var seatbeltBase string

// seatbeltOptions returns the options of sandbox-exec for a layout. In its
// language the last matching rule decides. Paths are passed as parameters, so
// that none is ever read as part of the profile.
func seatbeltOptions(l sandbox.Layout, network sandbox.Reach, proxyPort int) (options []string) {
	var profile strings.Builder
	profile.WriteString(seatbeltBase)
	for i, r := range l {
		options = append(options, fmt.Sprintf("-DPATH_%d=%s", i, r.Path))
		lines := map[sandbox.Access][]string{
			sandbox.CanWrite: {"allow file-read* file-write* (subpath %s)"},
			sandbox.CanRead:  {"allow file-read* (subpath %s)", "deny file-write* (subpath %s)"},
			sandbox.Hidden:   {"deny file-read* file-write* (subpath %s)"},
		}[r.Access]
		if r.Access == sandbox.CanWrite && r.Kind.IsDir() {
			lines = append(lines, "deny file-write-unlink (literal %s)")
		}
		if r.Store { // or listing the home folder would fail
			lines = append(lines, "allow file-read-metadata (subpath %s)")
		}
		for _, line := range lines {
			fmt.Fprintf(&profile, "("+line+")\n", fmt.Sprintf(`(param "PATH_%d")`, i))
		}
	}
	switch network {
	case sandbox.Proxied:
		fmt.Fprintf(&profile, "(allow network-outbound (remote tcp \"localhost:%d\"))\n", proxyPort)
	case sandbox.Open:
		profile.WriteString(`(allow network-outbound (remote ip) (literal "/private/var/run/mDNSResponder"))
(allow network-bind network-inbound (local ip))
(allow mach-lookup (global-name "com.apple.SystemConfiguration.DNSConfiguration" "com.apple.SystemConfiguration.configd"))
`)
	}
	if network != sandbox.Offline { // to check certificates
		profile.WriteString(`(allow mach-lookup (global-name "com.apple.trustd.agent"))` + "\n")
	}
	return append(options, "-p", profile.String())
}
