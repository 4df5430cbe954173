package transport

import (
	"crypto/sha256"
	"crypto/subtle"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"os"
	"slices"
	"strings"

	"agent-sidecar/envs"
)

// HTTPClient returns a client that follows no redirect, since that would lead
// to another machine than the one named. With a caFile it trusts only the
// certificates in it.
func HTTPClient(caFile string) (*http.Client, error) {
	transport := &http.Transport{Proxy: http.ProxyFromEnvironment, DisableKeepAlives: true}
	if caFile != "" {
		pem, err := os.ReadFile(caFile)
		if err != nil {
			return nil, err
		}
		roots := x509.NewCertPool()
		if !roots.AppendCertsFromPEM(pem) {
			return nil, fmt.Errorf("%s holds no PEM certificate", caFile)
		}
		transport.TLSClientConfig = &tls.Config{RootCAs: roots}
	}
	return &http.Client{
		Transport:     transport,
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}, nil
}

// Unreachable rewords a failed request, with a fix and without its URL, which may hold a secret.
func Unreachable(err error) error {
	request, ok := errors.AsType[*url.Error](err)
	if !ok {
		return err
	}
	if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return envs.WithRemedy(request.Err, "use the name in the server's certificate and, if no public authority signed it, name its CA file")
	}
	return envs.WithRemedy(request.Err, "check the address, and that the server is running")
}

// ParseURL checks that text is an address with one of the schemes.
func ParseURL(text string, schemes ...string) (*url.URL, error) {
	u, err := url.Parse(text)
	if err != nil || u.Host == "" || !slices.Contains(schemes, u.Scheme) {
		return nil, fmt.Errorf("the address must begin with %s:// and a host", strings.Join(schemes, ":// or "))
	}
	return u, nil
}

// Confidential returns an error unless what is sent to u is encrypted or stays on this machine.
func Confidential(u *url.URL) error {
	if u.Scheme == "https" || u.Scheme == "wss" || loopback(u.Hostname()) {
		return nil
	}
	return fmt.Errorf("%s://%s would send a secret unencrypted; use %[1]ss:// or a loopback address", u.Scheme, u.Host)
}

// ParseConfidential is ParseURL for an address that secrets will be sent to.
func ParseConfidential(text string, schemes ...string) (*url.URL, error) {
	u, err := ParseURL(text, schemes...)
	if err != nil {
		return nil, err
	}
	return u, Confidential(u)
}

// loopback reports whether host names this machine alone.
func loopback(host string) bool {
	address, err := netip.ParseAddr(host)
	return host == "localhost" || err == nil && address.IsLoopback()
}

// ListenTCP listens on u's host and port, with TLS if the scheme calls for it.
// It returns u with the port that was chosen.
func ListenTCP(u *url.URL, certFile, keyFile string) (net.Listener, string, error) {
	secure := u.Scheme == "wss" || u.Scheme == "https"
	if secure != (certFile != "") || secure != (keyFile != "") {
		return nil, "", errors.New("--tls-cert and --tls-key go together, with a wss:// or https:// address")
	}
	var config tls.Config
	if secure {
		certificate, err := tls.LoadX509KeyPair(certFile, keyFile)
		if err != nil {
			return nil, "", err
		}
		config.Certificates = []tls.Certificate{certificate}
	}
	listener, err := net.Listen("tcp", u.Host)
	if err != nil {
		return nil, "", err
	}
	_, port, _ := net.SplitHostPort(listener.Addr().String())
	if secure {
		listener = tls.NewListener(listener, &config)
	}
	return listener, u.Scheme + "://" + net.JoinHostPort(u.Hostname(), port), nil
}

// Bearer returns the header that presents a token, if there is one.
func Bearer(token string) http.Header {
	if token == "" {
		return http.Header{}
	}
	return http.Header{"Authorization": {"Bearer " + token}}
}

// Bears reports whether the request presents the token, in time that does not depend on it.
func Bears(r *http.Request, token string) bool {
	scheme, presented, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	got, want := sha256.Sum256([]byte(presented)), sha256.Sum256([]byte(token))
	return strings.EqualFold(scheme, "Bearer") && subtle.ConstantTimeCompare(got[:], want[:]) == 1
}

// ReadToken returns the token in a file, without the spacing or BOM that editors add.
func ReadToken(path string) (string, error) {
	const limit = 8 << 10
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(file, limit+1))
	if err != nil {
		return "", err
	}
	token := strings.TrimSpace(strings.TrimPrefix(string(data), "\ufeff"))
	if token == "" || len(data) > limit || strings.ContainsFunc(token, func(r rune) bool { return r <= ' ' || r > '~' }) {
		return "", fmt.Errorf("%s must hold one token: a word of ASCII, up to 8 KiB", path)
	}
	return token, nil
}
