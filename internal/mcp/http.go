package mcp

import (
	"fmt"
	"maps"
	"net/http"
	"os"
	"strings"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"agent-sidecar/internal/config"
)

// An httpLink is a server at a URL. It is reached from this machine.
type httpLink struct {
	sdk.StreamableClientTransport
	base   *http.Transport
	header http.Header
}

func dialHTTP(server config.MCPServer) (link, error) {
	l := &httpLink{base: http.DefaultTransport.(*http.Transport).Clone(), header: http.Header{}}
	for name, value := range server.HTTPHeaders {
		l.header.Set(name, value)
	}
	for name, variable := range server.EnvHTTPHeaders {
		if value := strings.TrimSpace(os.Getenv(variable)); value != "" {
			l.header.Set(name, value)
		}
	}
	if variable := server.BearerTokenEnvVar; variable != "" {
		token := strings.TrimSpace(os.Getenv(variable))
		if token == "" {
			return nil, fmt.Errorf("its token belongs in the variable %s, which is empty", variable)
		}
		l.header.Set("Authorization", "Bearer "+token)
	}
	l.Endpoint, l.HTTPClient = server.URL, &http.Client{Transport: l, CheckRedirect: stayOnHost}
	return l, nil
}

// stayOnHost keeps the headers from being sent anywhere else.
func stayOnHost(next *http.Request, earlier []*http.Request) error {
	if first := earlier[0].URL; next.URL.Host != first.Host || next.URL.Scheme != first.Scheme || len(earlier) > 5 {
		return fmt.Errorf("it redirects to %s; put that in its url if you trust it", next.URL.Redacted())
	}
	return nil
}

func (l *httpLink) RoundTrip(request *http.Request) (*http.Response, error) {
	request = request.Clone(request.Context())
	maps.Copy(request.Header, l.header)
	request.Close = request.Method == http.MethodDelete // the last one, sent after close
	return l.base.RoundTrip(request)
}

func (l *httpLink) close() string {
	l.base.CloseIdleConnections()
	return ""
}
