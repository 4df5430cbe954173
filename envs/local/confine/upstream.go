package confine

import (
	"bufio"
	"context"
	"encoding/base64"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httputil"
	"net/netip"
	"net/url"
	"strconv"
	"sync"
	"syscall"
	"time"

	"agent-sidecar/internal/machine"
)

const connectTimeout = 30 * time.Second

// A route is the way to an allowed host: direct, or through the proxy that this
// machine's own variables name.
type route struct {
	address string
	via     *url.URL
	dialer  net.Dialer
}

func routeTo(dial machine.Dial) (*route, error) {
	r := &route{address: net.JoinHostPort(dial.Host, strconv.Itoa(dial.Port)), dialer: net.Dialer{Timeout: connectTimeout, Control: refuseForwardedPort}}
	var err error
	r.via, err = http.ProxyFromEnvironment(&http.Request{URL: &url.URL{Scheme: dial.Protocol, Host: r.address}})
	if r.via == nil && net.ParseIP(dial.Host) == nil && dial.Host != "localhost" {
		r.dialer.Control = refuseLocalAddress
	}
	return r, err
}

// refuseLocalAddress keeps an allowed name from standing for this machine or a
// cloud's metadata service. Those can be allowed by their address.
func refuseLocalAddress(_, address string, _ syscall.RawConn) error {
	target, err := netip.ParseAddrPort(address)
	if ip := target.Addr().Unmap(); err == nil && !ip.IsGlobalUnicast() {
		return fmt.Errorf("the name leads to the local address %s", ip)
	}
	return err
}

// connect opens a byte stream to the host.
func (r *route) connect(ctx context.Context) (net.Conn, error) {
	if r.via == nil {
		return r.dialer.DialContext(ctx, "tcp", r.address)
	}
	if r.via.Scheme != "http" || r.via.Port() == "" {
		return nil, fmt.Errorf("this machine's proxy %s is not of the form http://HOST:PORT", r.via.Redacted())
	}
	conn, err := r.dialer.DialContext(ctx, "tcp", r.via.Host)
	if err != nil {
		return nil, err
	}
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	if err := r.requestTunnel(conn); err != nil {
		_ = conn.Close()
		return nil, fmt.Errorf("this machine's proxy %s: %w", r.via.Host, err)
	}
	return conn, nil
}

func (r *route) requestTunnel(conn net.Conn) error {
	request := &http.Request{Method: http.MethodConnect, URL: &url.URL{Host: r.address}, Header: http.Header{}}
	if user := r.via.User; user != nil {
		password, _ := user.Password()
		request.Header.Set("Proxy-Authorization", "Basic "+base64.StdEncoding.EncodeToString([]byte(user.Username()+":"+password)))
	}
	if err := request.Write(conn); err != nil {
		return err
	}
	response, err := http.ReadResponse(bufio.NewReader(byteByByte{conn}), request) //nolint:bodyclose // the body is the tunnel
	if err == nil && response.StatusCode != http.StatusOK {
		return fmt.Errorf("it answered %s", response.Status)
	}
	return err
}

// byteByByte keeps a buffered reader from reading ahead, into the tunnel.
type byteByByte struct{ io.Reader }

func (b byteByByte) Read(p []byte) (int, error) { return b.Reader.Read(p[:min(len(p), 1)]) }

// tunnel serves an allowed CONNECT until both sides are done, or ctx is.
func tunnel(ctx context.Context, w http.ResponseWriter, dial machine.Dial) {
	var far net.Conn
	r, err := routeTo(dial)
	if err == nil {
		far, err = r.connect(ctx)
	}
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadGateway)
		return
	}
	defer far.Close()
	near, buffered, err := http.NewResponseController(w).Hijack()
	if err != nil {
		return
	}
	defer near.Close()
	defer context.AfterFunc(ctx, func() { _, _ = near.Close(), far.Close() })()
	if _, err := io.WriteString(near, "HTTP/1.1 200 Connection established\r\n\r\n"); err != nil {
		return
	}

	pipe := func(to net.Conn, from io.Reader) {
		_, _ = io.Copy(to, from)
		_ = to.(*net.TCPConn).CloseWrite()
	}
	var upload sync.WaitGroup
	upload.Go(func() { pipe(far, buffered.Reader) })
	pipe(near, far)
	upload.Wait()
}

// relayRequest serves an allowed request in plain HTTP.
func relayRequest(w http.ResponseWriter, request *http.Request, dial machine.Dial) {
	fail := func(w http.ResponseWriter, _ *http.Request, err error) {
		http.Error(w, err.Error(), http.StatusBadGateway)
	}
	r, err := routeTo(dial)
	if err != nil {
		fail(w, request, err)
		return
	}
	relay := httputil.ReverseProxy{
		Rewrite: func(p *httputil.ProxyRequest) { p.Out.URL.Host, p.Out.URL.RawQuery = r.address, p.In.URL.RawQuery },
		Transport: &http.Transport{
			Proxy:              http.ProxyURL(r.via),
			DialContext:        r.dialer.DialContext,
			DisableKeepAlives:  true,
			DisableCompression: true,
		},
		ErrorHandler: fail,
		ErrorLog:     log.New(io.Discard, "", 0),
	}
	relay.ServeHTTP(w, request)
}
