package sandbox

import (
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"
)

// Reach is how much of the network a confined command has.
type Reach string

// Under Proxied, every connection waits for an answer to a [machine.Dial].
const (
	Offline Reach = ""
	Proxied Reach = "proxied"
	Open    Reach = "open"
)

// Network says which hosts a confined command may reach.
type Network struct {
	// Enabled opens the whole network.
	Enabled bool `json:"enabled" toml:"enabled"`
	// Allow lists the hosts that need no approval otherwise.
	// An entry such as *.example.com stands for every name below that domain.
	Allow []string `json:"allow" toml:"allow"`
}

// Validate reports an entry that could never match a host.
func (n Network) Validate() error {
	for _, entry := range n.Allow {
		if !ValidHost(CanonicalHost(strings.TrimPrefix(entry, "*."))) {
			return fmt.Errorf("network allow-list entry %q is not a host such as example.com or *.example.com", entry)
		}
	}
	return nil
}

// Allows reports whether host needs no approval.
func (n Network) Allows(host string) bool {
	host = CanonicalHost(host)
	return n.Enabled || slices.ContainsFunc(n.Allow, func(entry string) bool {
		if domain, ok := strings.CutPrefix(CanonicalHost(entry), "*."); ok {
			return strings.HasSuffix(host, "."+domain) && net.ParseIP(host) == nil
		}
		return CanonicalHost(entry) == host
	})
}

// CanonicalHost returns the one spelling under which a host is compared.
func CanonicalHost(host string) string {
	if addr, err := netip.ParseAddr(strings.Trim(host, "[]")); err == nil {
		return addr.Unmap().String()
	}
	return strings.TrimSuffix(strings.ToLower(host), ".")
}

// ValidHost reports whether a canonical host is an address or an ASCII name.
func ValidHost(host string) bool {
	const longestName = 253
	return net.ParseIP(host) != nil ||
		host != "" && len(host) <= longestName && strings.Trim(host, "abcdefghijklmnopqrstuvwxyz0123456789.-_") == ""
}
