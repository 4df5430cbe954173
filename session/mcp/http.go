package mcp

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"maps"
	"mime"
	"net/http"
	"os"
	"strings"
	"time"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"agent-sidecar/session/config"
)

// optionalWait is how long a server has to begin its answer to a request that it need not support.
const optionalWait = 2 * time.Second

var errNotOffered = errors.New("the server did not answer an optional request")

// An httpLink is a server at a URL. It is reached from this machine.
type httpLink struct {
	sdk.StreamableClientTransport
	base   *http.Transport
	header http.Header
}

func (s *Server) dialHTTP() (link, error) {
	header, err := headersOf(s.MCPServer)
	if err != nil {
		return nil, err
	}
	l := &httpLink{base: http.DefaultTransport.(*http.Transport).Clone(), header: header}
	l.Endpoint, l.HTTPClient = s.URL, &http.Client{Transport: l, CheckRedirect: stayOnHost}
	l.MaxEventSize = maxMessage
	if s.accounts.Learn(s.OAuth.ClientSecret, strings.TrimPrefix(header.Get("Authorization"), "Bearer ")); !s.HasOwnToken() {
		l.HTTPClient.Transport = &bearer{Accounts: s.accounts, spec: s.Spec, next: l, refused: s.needSignIn}
	}
	return l, nil
}

func headersOf(server config.MCPServer) (http.Header, error) {
	header := http.Header{}
	for name, value := range server.HTTPHeaders {
		header.Set(name, value)
	}
	for name, variable := range server.EnvHTTPHeaders {
		if value := strings.TrimSpace(os.Getenv(variable)); value != "" {
			header.Set(name, value)
		}
	}
	if variable := server.BearerTokenEnvVar; variable != "" {
		token := strings.TrimSpace(os.Getenv(variable))
		if token == "" {
			return nil, fmt.Errorf("its token belongs in the variable %s, which is empty", variable)
		}
		header.Set("Authorization", "Bearer "+token)
	}
	return header, nil
}

// stayOnHost keeps the headers from being sent anywhere else.
func stayOnHost(next *http.Request, earlier []*http.Request) error {
	if first := earlier[0].URL; next.URL.Host != first.Host || next.URL.Scheme != first.Scheme || len(earlier) > 5 {
		return fmt.Errorf("it redirects to %s; put that in its url if you trust it", next.URL.Redacted())
	}
	return nil
}

func (l *httpLink) RoundTrip(request *http.Request) (*http.Response, error) {
	ctx := request.Context()
	// The SDK holds up its start for the stream of notifications and its end for the
	// farewell, and cannot be told to stop. Neither is worth a long wait.
	optional := request.Method != http.MethodPost && request.Header.Get("Last-Event-ID") == ""
	if optional {
		var cancel context.CancelCauseFunc
		ctx, cancel = context.WithCancelCause(ctx)
		defer time.AfterFunc(optionalWait, func() { cancel(errNotOffered) }).Stop()
	}
	request = request.Clone(ctx)
	maps.Copy(request.Header, l.header)
	request.Close = request.Method == http.MethodDelete // the last one, sent after close
	response, err := l.base.RoundTrip(request)
	if err != nil && errors.Is(context.Cause(ctx), errNotOffered) {
		return &http.Response{StatusCode: http.StatusMethodNotAllowed, Body: http.NoBody, Request: request}, nil
	}
	if err == nil {
		response.Body = &messageBody{Closer: response.Body, source: bufio.NewReader(response.Body), isStream: isEventStream(response)}
	}
	return response, err
}

func isEventStream(response *http.Response) bool {
	mediaType, _, _ := mime.ParseMediaType(response.Header.Get("Content-Type"))
	return response.StatusCode/100 == 2 && mediaType == "text/event-stream"
}

func (l *httpLink) close() string {
	l.base.CloseIdleConnections()
	return ""
}
