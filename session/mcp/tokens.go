package mcp

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/modelcontextprotocol/go-sdk/oauthex"
	"golang.org/x/oauth2"
	"golang.org/x/oauth2/clientcredentials"
	"mvdan.cc/sh/v3/syntax"

	"agent-sidecar/session/credential"
)

const (
	// renewEarly keeps a token from running out on its way.
	renewEarly = 10 * time.Second
	// oauthTimeout bounds each request to an authorization server.
	oauthTimeout = 20 * time.Second
)

// A signInError is a server's refusal that a sign-in would end.
type signInError struct {
	spec   Spec
	scopes string // those that the present token lacks
}

func (e *signInError) Error() string {
	var again string
	if e.scopes != "" {
		again = fmt.Sprintf(" again, to grant %.200q", e.scopes)
	}
	return fmt.Sprintf("it needs you to sign in%s: choose it in the list of MCP servers, or run `%s`", again, e.spec.loginCommand())
}

// loginCommand spells out a server that the command would not find in config.toml.
func (s Spec) loginCommand() string {
	words := []string{"agent-sidecar", "mcp", "login", s.Name}
	if !s.InConfigFile {
		words = append(words, "--url", s.URL)
		if s.OAuth.ClientID != "" {
			words = append(words, "--oauth-client-id", s.OAuth.ClientID, "--oauth-callback-port", strconv.Itoa(s.OAuth.CallbackPort))
		}
	}
	for i, word := range words {
		words[i], _ = syntax.Quote(word, syntax.LangBash) // only a NUL cannot be quoted
	}
	return strings.Join(words, " ")
}

// Accounts are the user's sign-ins.
type Accounts struct {
	Store *credential.Store
	// Learn is told each secret before it is used, so that it can be masked.
	Learn func(secrets ...string)
}

func (s Spec) credentialID() credential.ID {
	return credential.ID{Kind: credential.MCPServer, Name: s.Name, Address: s.URL}
}

// A bearer adds a server's stored token to requests, and renews it. It reads the store
// each time, so it follows a sign-in, a renewal or a sign-out in another process.
type bearer struct {
	Accounts
	spec    Spec
	next    http.RoundTripper
	refused func(*signInError)
}

func (b *bearer) RoundTrip(request *http.Request) (*http.Response, error) {
	ctx := request.Context()
	token, err := b.token(ctx, "")
	if err != nil {
		return nil, err
	}
	response, err := b.send(request, token)
	if err == nil && response.StatusCode == http.StatusUnauthorized && token != "" && request.Method != http.MethodDelete {
		_ = response.Body.Close()
		if token, err = b.token(ctx, token); err != nil {
			return nil, err
		}
		response, err = b.send(request, token) // the server did not carry out the first
	}
	if err != nil || request.Method != http.MethodPost { // it can do without the others
		return response, err
	}
	if err := b.checkRefusal(response); err != nil {
		_ = response.Body.Close()
		return nil, err
	}
	return response, nil
}

func (b *bearer) send(request *http.Request, token string) (_ *http.Response, err error) {
	request = request.Clone(request.Context())
	if request.GetBody != nil {
		if request.Body, err = request.GetBody(); err != nil {
			return nil, err
		}
	}
	if token != "" {
		request.Header.Set("Authorization", "Bearer "+token)
	}
	return b.next.RoundTrip(request)
}

func (b *bearer) checkRefusal(response *http.Response) error {
	if response.StatusCode == http.StatusUnauthorized {
		err := &signInError{spec: b.spec}
		b.refused(err)
		return err
	}
	challenges, _ := oauthex.ParseWWWAuthenticate(response.Header.Values("WWW-Authenticate")) // a broken one asks for nothing
	i := slices.IndexFunc(challenges, func(c oauthex.Challenge) bool { return c.Params["error"] == "insufficient_scope" })
	if response.StatusCode != http.StatusForbidden || i < 0 {
		return nil
	}
	scopes := challenges[i].Params["scope"]
	_, unsaved := b.Store.Change(b.spec.credentialID(), func(c *credential.Credential) error {
		c.Scopes = union(c.Scopes, strings.Fields(scopes))
		return nil
	})
	err := &signInError{b.spec, scopes}
	b.refused(err)
	return errors.Join(err, unsaved)
}

func union(lists ...[]string) []string {
	return slices.Compact(slices.Sorted(slices.Values(slices.Concat(lists...))))
}

// token returns the access token, or "" if the user is not signed in. It renews
// one that is about to run out, and the one that the server has just rejected.
func (b *bearer) token(ctx context.Context, rejected string) (string, error) {
	stale := func(c credential.Credential) bool {
		return c.RefreshToken != "" && (c.Token == rejected || !c.Expiry.IsZero() && time.Until(c.Expiry) < renewEarly)
	}
	id := b.spec.credentialID()
	stored, _ := b.Store.Read() // each turn warns of that, and this server may need no token
	current, err := stored.Get(id)
	if err != nil {
		return "", fmt.Errorf("%w; unlock it, or run `%s`", err, b.spec.loginCommand())
	}
	if stale(current) {
		// A refresh token may work only once, so the answer must be stored even if the call is interrupted.
		current, err = b.Store.Change(id, func(c *credential.Credential) error {
			if c.Token != current.Token || !stale(*c) { // another was quicker
				return nil
			}
			return renew(context.WithoutCancel(ctx), c)
		})
	}
	b.Learn(current.Secrets()...)
	return current.Token, err
}

// renew leaves c without tokens if the sign-in has ended.
func renew(ctx context.Context, c *credential.Credential) error {
	ctx, cancel := context.WithTimeout(ctx, oauthTimeout)
	defer cancel()
	// MCP wants the resource named, which oauth2's own refresh cannot do.
	request := clientcredentials.Config{
		ClientID: c.ClientID, ClientSecret: c.ClientSecret, TokenURL: c.TokenURL, AuthStyle: oauth2.AuthStyle(c.AuthStyle),
		EndpointParams: url.Values{"grant_type": {"refresh_token"}, "refresh_token": {c.RefreshToken}, "resource": {c.Resource}},
	}
	client := oauthClient()
	defer client.CloseIdleConnections()
	token, err := request.Token(context.WithValue(ctx, oauth2.HTTPClient, client))
	refusal, refused := errors.AsType[*oauth2.RetrieveError](err)
	switch {
	case refused && slices.Contains([]string{"invalid_grant", "invalid_client", "unauthorized_client"}, refusal.ErrorCode):
		*c = credential.Credential{Scopes: c.Scopes}
	case err != nil:
		return fmt.Errorf("its sign-in could not be renewed: %w", withoutBody(err))
	default:
		c.Token, c.Expiry, c.RefreshToken = token.AccessToken, token.Expiry, cmp.Or(token.RefreshToken, c.RefreshToken)
	}
	return nil
}

func oauthClient() *http.Client {
	return &http.Client{Timeout: oauthTimeout, Transport: http.DefaultTransport.(*http.Transport).Clone()}
}

// withoutBody drops a token endpoint's own words, which may repeat a token.
func withoutBody(err error) error {
	if refusal, ok := errors.AsType[*oauth2.RetrieveError](err); ok {
		return errors.New(strings.TrimSpace(fmt.Sprintf("the authorization server answered with %d %.30s", refusal.Response.StatusCode, refusal.ErrorCode)))
	}
	return err
}
