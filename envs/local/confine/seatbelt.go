package confine

import (
	_ "embed"
	"fmt"
	"slices"
	"strings"

	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/sandbox"
)

//go:embed seatbelt.sbpl
var seatbeltBase string

// A seatbelt is the profile for one command. In its language the last matching rule decides.
type seatbelt struct {
	rules strings.Builder
	// Paths are passed as parameters, so that none is ever read as part of the profile.
	paths []machine.Path
}

// seatbeltOptions returns the options of sandbox-exec for a layout. Without
// the user's servers, the command can have none of its own.
func seatbeltOptions(l sandbox.Layout, settings []sandbox.NameRule, network sandbox.Reach, proxyPort int, theirs *servers) (options []string) {
	var s seatbelt
	s.files(l)
	s.denyWrites(settings)
	if theirs != nil {
		s.ownSockets(l, theirs.sockets)
		if network != sandbox.Open {
			s.ownPorts(theirs.ports)
		}
	}
	switch network {
	case sandbox.Proxied:
		s.add(`allow network-outbound (remote tcp "localhost:%d")`, proxyPort)
	case sandbox.Open:
		s.add(`allow network-outbound (remote ip) (literal "/private/var/run/mDNSResponder")`)
		s.add(`allow network-bind network-inbound (local ip)`)
		s.add(`allow system-socket (require-all (socket-domain AF_SYSTEM) (socket-protocol 2))`) // the resolver looks at the interfaces
	}
	if network != sandbox.Offline {
		s.certificates(l)
	}
	for i, path := range s.paths {
		options = append(options, fmt.Sprintf("-DPATH_%d=%s", i, path))
	}
	return append(options, "-p", seatbeltBase+s.rules.String())
}

func (s *seatbelt) add(format string, values ...any) {
	fmt.Fprintf(&s.rules, "("+format+")\n", values...)
}

// param returns the expression that stands for path.
func (s *seatbelt) param(path machine.Path) string {
	i := slices.Index(s.paths, path)
	if i < 0 {
		i, s.paths = len(s.paths), append(s.paths, path)
	}
	return fmt.Sprintf(`(param "PATH_%d")`, i)
}

func (s *seatbelt) files(l sandbox.Layout) {
	for _, r := range l {
		path := s.param(r.Path)
		switch r.Access {
		case sandbox.CanWrite:
			s.add("allow file-read* file-write* (subpath %s)", path)
			if r.Kind.IsDir() {
				s.add("deny file-write-unlink (literal %s)", path)
			}
		case sandbox.CanRead:
			s.add("allow file-read* (subpath %s)", path)
			s.add("deny file-write* (subpath %s)", path)
		default:
			s.add("deny file-read* file-write* (subpath %s)", path)
		}
		if r.Store { // or listing the home folder would fail
			s.add("allow file-read-metadata (subpath %s)", path)
		}
	}
}

// denyWrites also keeps these names from being created.
func (s *seatbelt) denyWrites(rules []sandbox.NameRule) {
	for _, r := range rules {
		except := ""
		if r.Except != "" {
			except = fmt.Sprintf(` (require-not (regex #"%s"))`, r.Except)
		}
		s.add(`deny file-write* (require-all (subpath %s) (regex #"%s")%s)`, s.param(r.Root), r.Match, except)
	}
}

// ownSockets allows Unix sockets wherever the command may write, except for the user's.
func (s *seatbelt) ownSockets(l sandbox.Layout, theirs []machine.Path) {
	s.add("allow system-socket (socket-domain AF_UNIX)")
	for _, r := range l {
		verdict := "deny"
		if r.Access == sandbox.CanWrite {
			verdict = "allow"
		}
		s.add("%s network-bind network-inbound (local unix-socket (subpath %s))", verdict, s.param(r.Path))
		s.add("%s network-outbound (remote unix-socket (subpath %s))", verdict, s.param(r.Path))
	}
	writable := func(path machine.Path) bool { return l.RuleFor(path).Access == sandbox.CanWrite }
	for _, socket := range theirs {
		if !writable(socket) {
			continue
		}
		s.add("deny network-outbound (remote unix-socket (subpath %s))", s.param(socket))
		// Under another name, the rule above would miss it.
		s.add("deny file-write* (literal %s)", s.param(socket))
		for dir := socket.Dir(); dir != "/" && writable(dir); dir = dir.Dir() {
			s.add("deny file-write-unlink (literal %s)", s.param(dir))
		}
	}
}

// ownPorts allows TCP on localhost, except for the user's ports. Seatbelt cannot
// tell whose a server is, nor give a command a localhost of its own.
func (s *seatbelt) ownPorts(theirs []int) {
	s.add(`allow network-bind network-inbound (local tcp "localhost:*")`)
	s.add(`allow network-outbound (remote tcp "localhost:*")`)
	for _, port := range theirs {
		s.add(`deny network-bind network-inbound (local tcp "localhost:%d")`, port)
		s.add(`deny network-outbound (remote tcp "localhost:%d")`, port)
	}
}

// certificates allows the services with which programs check a server's certificate.
func (s *seatbelt) certificates(l sandbox.Layout) {
	s.add(`allow mach-lookup (global-name "com.apple.trustd.agent")`)
	// This one also decrypts a keychain for a program that can read its file.
	hidden := slices.IndexFunc(l, func(r sandbox.Rule) bool {
		return r.Access == sandbox.Hidden && strings.HasSuffix(string(r.Path), "/Library/Keychains")
	})
	if hidden >= 0 && !slices.ContainsFunc(l[hidden+1:], func(r sandbox.Rule) bool { return l[hidden].Path.Contains(r.Path) }) {
		s.add(`allow mach-lookup (global-name "com.apple.SecurityServer")`)
	}
}
