// Package web fetches a page from this machine, and makes text of it for a model.
// It decides nothing: each address that it visits has been allowed.
package web

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"time"

	"agent-sidecar/internal/termtext"
	"agent-sidecar/internal/version"
)

const (
	maxBody      = 10 << 20 // once it is decompressed
	maxRedirects = 10
	// maxComplaint is how much of an error page is passed on.
	maxComplaint = 1000
	// attemptTimeout keeps an address that does not answer from using up the time of a host's others.
	attemptTimeout = 5 * time.Second
)

var errTooLarge = errors.New("the page is over the limit of 10 MiB; download it with a command")

// A Client is a way to the web. It sends no cookie, no credentials and no referrer.
type Client struct {
	Proxy  func(*http.Request) (*url.URL, error)
	Lookup func(ctx context.Context, network, host string) ([]netip.Addr, error)
	Dial   func(ctx context.Context, network, address string) (net.Conn, error)
	// Timeout bounds one request and the reading of its page, so not the wait for an approval.
	Timeout time.Duration
}

// NewClient uses this machine's resolver, and the proxy that its variables name.
func NewClient() Client {
	dialer := net.Dialer{Timeout: attemptTimeout}
	return Client{Proxy: http.ProxyFromEnvironment, Lookup: net.DefaultResolver.LookupNetIP, Dial: dialer.DialContext, Timeout: 30 * time.Second}
}

// A Leave is what the gate gives along with its yes to a fetch.
type Leave struct {
	Reach Reach
	// Follow decides on a redirect.
	Follow func(context.Context, Address) error
}

// A Page is the text at a URL.
type Page struct {
	URL  string // after redirects
	Text string
}

// Fetch gets the page at an address that has been allowed.
func (c Client) Fetch(ctx context.Context, address Address, leave Leave) (Page, error) {
	for range maxRedirects + 1 {
		text, moved, err := c.visit(ctx, address, leave.Reach)
		if moved == nil {
			return Page{URL: address.String(), Text: text}, err
		}
		if address, err = addressOf(moved); err == nil {
			err = leave.Follow(ctx, address)
		}
		if err != nil {
			return Page{}, fmt.Errorf("the redirect to %.300s was not followed. %w", moved.Redacted(), err)
		}
	}
	return Page{}, fmt.Errorf("the page is behind more than the limit of %d redirects", maxRedirects)
}

// visit makes one request, and returns the page's text or where it has moved.
func (c Client) visit(ctx context.Context, address Address, reach Reach) (text string, moved *url.URL, err error) {
	ctx, cancel := context.WithTimeoutCause(ctx, c.Timeout, fmt.Errorf("the page took longer than the limit of %v", c.Timeout))
	defer cancel()
	response, err := c.request(ctx, address, reach)
	if err != nil {
		return "", nil, cmp.Or(context.Cause(ctx), err)
	}
	defer response.Body.Close()
	if moved, err := response.Location(); err == nil && response.StatusCode/100 == 3 {
		return "", moved, nil
	}
	text, err = read(response)
	switch {
	case response.StatusCode/100 != 2:
		return "", nil, fmt.Errorf("the server answered %.100s\n%s", response.Status, termtext.Shorten(text, maxComplaint))
	case err != nil:
		return "", nil, cmp.Or(context.Cause(ctx), err)
	}
	return text, nil, nil
}

func (c Client) request(ctx context.Context, address Address, reach Reach) (*http.Response, error) {
	request := (&http.Request{Method: http.MethodGet, URL: address.URL, Header: http.Header{
		"User-Agent": {"agent-sidecar/" + version.Version},
		"Accept":     {"text/markdown, text/html;q=0.9, text/*;q=0.8, */*;q=0.5"},
	}}).WithContext(ctx)
	proxy, err := c.Proxy(request)
	if err != nil {
		return nil, err
	}
	transport := &http.Transport{
		Proxy: http.ProxyURL(proxy), DialContext: c.Dial,
		DisableKeepAlives: true, ForceAttemptHTTP2: true, MaxResponseHeaderBytes: 1 << 20,
	}
	if proxy == nil { // a proxy resolves names itself
		transport.DialContext = func(context.Context, string, string) (net.Conn, error) { return c.connect(ctx, address, reach) }
	}
	return transport.RoundTrip(request)
}

// connect dials the very addresses that it has checked, so that a second answer of the resolver cannot lead elsewhere.
func (c Client) connect(ctx context.Context, address Address, reach Reach) (net.Conn, error) {
	found, err := c.Lookup(ctx, "ip", address.Dial.Host)
	if err != nil {
		return nil, err
	}
	for _, ip := range found {
		if err := reach.check(address.Dial.Host, ip); err != nil {
			return nil, err
		}
	}
	err = errors.New("the name has no address")
	for _, ip := range found {
		var conn net.Conn
		if conn, err = c.Dial(ctx, "tcp", netip.AddrPortFrom(ip.Unmap(), uint16(address.Dial.Port)).String()); err == nil {
			return conn, nil
		}
	}
	return nil, err
}

func read(response *http.Response) (string, error) {
	if response.ContentLength > maxBody {
		return "", errTooLarge
	}
	body, err := io.ReadAll(io.LimitReader(response.Body, maxBody+1))
	if err != nil {
		return "", fmt.Errorf("the page broke off: %w", err)
	} else if len(body) > maxBody {
		return "", errTooLarge
	}
	return textOf(body, response.Header.Get("Content-Type"), response.Request.URL)
}
