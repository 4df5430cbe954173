package mcp

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/modelcontextprotocol/go-sdk/auth"
	"github.com/modelcontextprotocol/go-sdk/oauthex"
	"golang.org/x/oauth2"

	"agent-sidecar/session/config"
	"agent-sidecar/session/credential"
)

// signInWait is how long the user has in the browser.
const signInWait = 10 * time.Minute

// A SignIn is an OAuth flow that waits for the user to visit its URL.
type SignIn struct {
	URL string
	// Cancel ends it. Its port is free once Wait has returned.
	Cancel func()

	params  url.Values      // of URL
	asked   chan struct{}   // closed once those two are set
	answers chan url.Values // from the browser
	done    chan struct{}   // closed once the rest is set
	place   credential.Place
	err     error
}

// StartSignIn finds a server's authorization server, registers with it if need be, and listens for the browser's return.
// The SignIn lasts until ctx ends.
func StartSignIn(ctx context.Context, spec Spec, store *credential.Store, place credential.Place) (*SignIn, error) {
	switch address, _ := url.Parse(spec.URL); {
	case spec.URL == "":
		return nil, fmt.Errorf("%s is a program, and only a server with a url has a sign-in", spec.Name)
	case spec.HasOwnToken():
		return nil, fmt.Errorf("%s has a token in its settings; remove that to sign in", spec.Name)
	case !isPrivateRoute(address):
		return nil, fmt.Errorf("the url of %s must begin with https://, or its token would travel in the clear", spec.Name)
	}
	listener, callback, err := listenForBrowser(ctx, spec.OAuth)
	if err != nil {
		return nil, fmt.Errorf("listening for the browser: %w", err)
	}
	s := &SignIn{asked: make(chan struct{}), answers: make(chan url.Values, 1), done: make(chan struct{})}
	ctx, s.Cancel = context.WithTimeoutCause(ctx, signInWait, fmt.Errorf("the sign-in was not finished within %v", signInWait))
	server := &http.Server{Handler: s, ErrorLog: log.New(io.Discard, "", 0), ReadHeaderTimeout: oauthTimeout}
	go func() { _ = server.Serve(listener) }() // until the flow ends
	go func() {
		defer close(s.done)
		defer s.Cancel()
		defer listener.Close() // in case Serve has yet to start
		defer server.Close()
		earlier, _ := store.Read()                    // Put reports that
		former, _ := earlier.Get(spec.credentialID()) // a sign-in mends that
		granted, err := s.authorize(ctx, spec, callback, former.Scopes)
		if err == nil {
			s.place, err = store.Put(spec.credentialID(), granted, place)
		} else if ctx.Err() != nil {
			err = context.Cause(ctx)
		}
		if err != nil {
			s.err = fmt.Errorf("signing in to %s: %w", spec.Name, withoutBody(err))
		}
	}()
	select {
	case <-s.asked:
		return s, nil
	case <-s.done:
		return nil, s.err
	}
}

// Wait returns once the tokens are stored, and says where, or once the sign-in has failed.
func (s *SignIn) Wait() (credential.Place, error) {
	<-s.done
	return s.place, s.err
}

func isPrivateRoute(address *url.URL) bool {
	return address != nil && (address.Scheme == "https" || address.Scheme == "http" && config.IsLoopback(address.Hostname()))
}

func listenForBrowser(ctx context.Context, settings config.OAuth) (_ net.Listener, callback string, _ error) {
	address, err := url.Parse(cmp.Or(settings.CallbackURL, "http://127.0.0.1/callback"))
	if err != nil {
		return nil, "", err
	}
	host, port := address.Hostname(), cmp.Or(address.Port(), strconv.Itoa(settings.CallbackPort))
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", net.JoinHostPort(host, port))
	if err != nil {
		return nil, "", err
	}
	address.Host = net.JoinHostPort(host, strconv.Itoa(listener.Addr().(*net.TCPAddr).Port))
	return listener, address.String(), nil
}

// authorize has the SDK carry out the flow, which begins with the server's refusal of a request.
func (s *SignIn) authorize(ctx context.Context, spec Spec, callback string, earlierScopes []string) (granted credential.Credential, _ error) {
	client := oauthClient()
	defer client.CloseIdleConnections()
	metadata := &metadataWatcher{Transport: client.Transport.(*http.Transport)}
	client.Transport = metadata
	settings := &auth.AuthorizationCodeHandlerConfig{
		RedirectURL: callback, Client: client, AuthorizationCodeFetcher: s.askUser, RequestRefreshToken: true, AcceptUnadvertisedIss: true,
		ScopeFilter: func(demanded []string) []string {
			if spec.Scopes != nil {
				return spec.Scopes
			}
			return union(demanded, earlierScopes)
		},
		NewTokenSource: func(_ context.Context, c *oauth2.Config, token *oauth2.Token) (oauth2.TokenSource, error) {
			granted = credential.Credential{
				Token: token.AccessToken, Expiry: token.Expiry, RefreshToken: token.RefreshToken, Scopes: c.Scopes, Resource: s.params.Get("resource"),
				TokenURL: c.Endpoint.TokenURL, AuthStyle: int(c.Endpoint.AuthStyle), ClientID: c.ClientID, ClientSecret: c.ClientSecret,
				RevokeURL: metadata.revokeURL(c.Endpoint.TokenURL),
			}
			return oauth2.StaticTokenSource(token), nil
		},
	}
	if id := spec.OAuth.ClientID; id == "" {
		settings.DynamicClientRegistrationConfig = &auth.DynamicClientRegistrationConfig{Metadata: &oauthex.ClientRegistrationMetadata{
			ClientName: "agent-sidecar", RedirectURIs: []string{callback}, TokenEndpointAuthMethod: "none",
			GrantTypes: []string{"authorization_code", "refresh_token"}, ResponseTypes: []string{"code"},
		}}
	} else if settings.PreregisteredClient = (&oauthex.ClientCredentials{ClientID: id}); spec.OAuth.ClientSecret != "" {
		settings.PreregisteredClient.ClientSecretAuth = &oauthex.ClientSecretAuth{ClientSecret: spec.OAuth.ClientSecret}
	}
	handler, err := auth.NewAuthorizationCodeHandler(settings)
	if err != nil {
		return granted, err
	}
	request, refusal, err := knock(ctx, spec.MCPServer)
	if err != nil {
		return granted, err
	}
	// Some servers refuse only the calls of their tools. The SDK then looks in the usual places.
	challenge := &http.Response{StatusCode: http.StatusUnauthorized, Header: refusal.Header, Body: http.NoBody}
	err = handler.Authorize(ctx, request, challenge)
	if err != nil && s.URL == "" && refusal.StatusCode != http.StatusUnauthorized {
		err = fmt.Errorf("it does not ask for a sign-in, and seems to offer none (%w)", err)
	} else if err != nil && s.URL == "" && strings.Contains(err.Error(), "regist") {
		err = fmt.Errorf("%w; register a client with it, and set oauth.client_id, or give it a token in bearer_token_env_var", err)
	}
	return granted, err
}

// A greeting is how a server answers a request without a token.
type greeting struct {
	StatusCode int
	Header     http.Header
}

// WantsSignIn reports whether a server turns away a request without a token.
func WantsSignIn(ctx context.Context, address string) bool {
	_, answer, err := knock(ctx, config.MCPServer{URL: address})
	return err == nil && answer.StatusCode == http.StatusUnauthorized
}

func knock(ctx context.Context, server config.MCPServer) (*http.Request, greeting, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, server.URL, strings.NewReader(`{"jsonrpc":"2.0","id":0,"method":"ping"}`))
	if err == nil {
		request.Header, err = headersOf(server)
	}
	if err != nil {
		return nil, greeting{}, err
	}
	request.Header.Set("Content-Type", "application/json")
	request.Header.Set("Accept", "application/json, text/event-stream")
	request.Close = true
	response, err := (&http.Client{Timeout: oauthTimeout, CheckRedirect: stayOnHost}).Do(request)
	if err != nil {
		return nil, greeting{}, err
	}
	defer response.Body.Close()
	return request, greeting{response.StatusCode, response.Header}, nil
}

// askUser is the SDK's way to the browser.
func (s *SignIn) askUser(ctx context.Context, args *auth.AuthorizationArgs) (*auth.AuthorizationResult, error) {
	// The server chose it, and a desktop would open a file or start an application just as well.
	address, _ := url.Parse(args.URL)
	if !isPrivateRoute(address) {
		return nil, fmt.Errorf("its page for signing in is not at an https address: %.100q", args.URL)
	}
	s.URL, s.params = address.String(), address.Query()
	close(s.asked)
	select {
	case answer := <-s.answers:
		if refusal := answer.Get("error"); refusal != "" {
			return nil, fmt.Errorf("it was refused: %.300q", strings.TrimSpace(refusal+" "+answer.Get("error_description")))
		}
		return &auth.AuthorizationResult{Code: answer.Get("code"), State: answer.Get("state"), Iss: answer.Get("iss")}, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

var errOtherSignIn = errors.New("that address does not belong to this sign-in")

// Paste takes the address at which a browser on another machine has ended.
func (s *SignIn) Paste(address string) error {
	parsed, err := url.Parse(strings.TrimSpace(address))
	if err != nil || !s.expects(parsed.Query()) {
		return errOtherSignIn
	}
	s.answer(parsed.Query())
	return nil
}

// expects keeps any other program or page that finds the port from ending the sign-in.
func (s *SignIn) expects(answer url.Values) bool {
	select {
	case <-s.asked:
		return answer.Get("state") == s.params.Get("state") && (answer.Has("code") || answer.Has("error"))
	default:
		return false
	}
}

func (s *SignIn) answer(values url.Values) {
	select {
	case s.answers <- values:
	default: // the first counts
	}
}

func (s *SignIn) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if !s.expects(r.URL.Query()) {
		http.Error(w, errOtherSignIn.Error(), http.StatusBadRequest)
		return
	}
	const page = "You can close this page. agent-sidecar shows how the sign-in went.\n"
	w.Header().Set("Content-Length", strconv.Itoa(len(page)))
	_, _ = io.WriteString(w, page)
	_ = http.NewResponseController(w).Flush() // the answer ends this server
	s.answer(r.URL.Query())
}
