package web

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"net/url"
	"strconv"
	"strings"

	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/sandbox"
)

const maxURL = 8 << 10

// An Address is a URL that can be fetched, and the connection that this takes.
type Address struct {
	URL  *url.URL
	Dial machine.Dial
}

func (a Address) String() string { return a.URL.String() }

// Parse reads an address as a model writes it. One without a scheme is taken for https.
func Parse(text string) (Address, error) {
	if text = strings.TrimSpace(text); !strings.Contains(text, "://") {
		text = "https://" + text
	}
	parsed, err := url.Parse(text)
	if err != nil {
		return Address{}, fmt.Errorf("that is no URL: %w", errors.Unwrap(err))
	}
	return addressOf(parsed)
}

func addressOf(u *url.URL) (Address, error) {
	usualPort, known := map[string]string{"http": "80", "https": "443"}[u.Scheme]
	host := sandbox.CanonicalHost(u.Hostname())
	port, badPort := strconv.ParseUint(cmp.Or(u.Port(), usualPort), 10, 16)
	u.Fragment, u.RawFragment, u.RawQuery = "", "", strings.ReplaceAll(u.RawQuery, " ", "%20")
	switch {
	case !known:
		return Address{}, fmt.Errorf("only http and https can be fetched, not %.20q", u.Scheme)
	case u.User != nil:
		return Address{}, errors.New("a URL cannot hold a user or a password")
	case len(u.String()) > maxURL:
		return Address{}, errors.New("the URL is over the limit of 8 KiB")
	case badPort != nil || !sandbox.ValidHost(host):
		return Address{}, fmt.Errorf("%.300q is not a host in ASCII, with or without a port", u.Host)
	}
	return Address{URL: u, Dial: machine.Dial{Protocol: u.Scheme, Host: host, Port: int(port)}}, nil
}

// A Reach says which addresses a fetch may connect to.
type Reach int

const (
	// Public is for a thread that has no business on this machine or its network.
	Public Reach = iota
	// AsACommand is what the proxy for commands allows: this machine and link-local
	// addresses only as themselves, so that no allowed name can stand for them.
	AsACommand
)

// CheckHost refuses a host that is out of reach whatever a resolver says.
func (r Reach) CheckHost(host string) error {
	if host == "localhost" {
		return r.check(host, netip.IPv6Loopback())
	} else if ip, err := netip.ParseAddr(host); err == nil {
		return r.check(host, ip)
	}
	return nil
}

func (r Reach) check(host string, ip netip.Addr) error {
	// Carriers and overlay networks such as Tailscale share this range.
	shared := netip.PrefixFrom(netip.AddrFrom4([4]byte{100, 64, 0, 0}), 10)
	switch ip = ip.Unmap(); {
	case r == Public && (!ip.IsGlobalUnicast() || ip.IsPrivate() || shared.Contains(ip)):
		return fmt.Errorf("%s is on the user's own machine or network, and this thread has not selected local; use a command on the machine that you mean", host)
	case !ip.IsGlobalUnicast() && host != ip.String() && (host != "localhost" || !ip.IsLoopback()):
		return fmt.Errorf("the name %s leads to the local address %s", host, ip)
	}
	return nil
}
