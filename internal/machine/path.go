// Package machine holds the values that describe a machine and work on it:
// paths, commands, output and files. They mean the same on every machine.
package machine

import (
	"fmt"
	"net/url"
	"path"
	"strings"
)

// A Path is a clean absolute path on some machine, not necessarily this one,
// so it never goes through package filepath. In JSON it is a file URI.
type Path string

// ParsePath checks and cleans an absolute path.
func ParsePath(name string) (Path, error) {
	if !path.IsAbs(name) || strings.ContainsRune(name, 0) {
		return "", fmt.Errorf("%q is not an absolute path", name)
	}
	return Path(path.Clean(name)), nil
}

// ParseURI returns the path that a file URI names.
func ParseURI(uri string) (Path, error) {
	u, err := url.Parse(uri)
	if err != nil || u.Scheme != "file" || strings.ContainsAny(uri, "?#") {
		return "", fmt.Errorf("%q is not a file URI such as file:///srv/app", uri)
	}
	if u.Host != "" && u.Host != "localhost" {
		return "", fmt.Errorf("%q names the host %q; a file URI belongs to its environment", uri, u.Host)
	}
	return ParsePath(u.Path)
}

// URI returns p as a file URI.
func (p Path) URI() string {
	return (&url.URL{Scheme: "file", Path: string(p)}).String()
}

// Resolve returns name if it is absolute, and otherwise name below p.
func (p Path) Resolve(name string) Path {
	if path.IsAbs(name) {
		return Path(path.Clean(name))
	}
	return Path(path.Join(string(p), name))
}

// Dir returns the folder that holds p. The root holds itself.
func (p Path) Dir() Path { return Path(path.Dir(string(p))) }

// Base returns the last element of p.
func (p Path) Base() string { return path.Base(string(p)) }

// Contains reports whether other is p or lies below it. It follows no links.
func (p Path) Contains(other Path) bool {
	rest, ok := strings.CutPrefix(string(other), string(p))
	return ok && p != "" && (rest == "" || rest[0] == '/' || p == "/")
}

// RelativeTo returns p as a person working in dir would write it.
func (p Path) RelativeTo(dir Path) string {
	switch {
	case p == dir:
		return "."
	case dir.Contains(p):
		return strings.TrimPrefix(string(p[len(dir):]), "/")
	default:
		return string(p)
	}
}

// MarshalText encodes p as a file URI.
func (p Path) MarshalText() ([]byte, error) { return []byte(p.URI()), nil }

// UnmarshalText decodes a file URI.
func (p *Path) UnmarshalText(uri []byte) (err error) {
	*p, err = ParseURI(string(uri))
	return err
}
