package mcp

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"

	"github.com/go-json-experiment/json"
	"golang.org/x/oauth2"

	"agent-sidecar/session/credential"
)

// maxMetadata is as much of an authorization server's description as the SDK reads.
const maxMetadata = 1 << 20

// A metadataWatcher notes the revocation endpoint that a sign-in comes across, which the SDK keeps to itself.
type metadataWatcher struct {
	*http.Transport
	found struct {
		Endpoint string `json:"revocation_endpoint"`
	}
}

func (w *metadataWatcher) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := w.Transport.RoundTrip(request)
	if err != nil || request.Method != http.MethodGet {
		return response, err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(io.LimitReader(response.Body, maxMetadata))
	if err != nil {
		return nil, err
	}
	_ = json.Unmarshal(body, &w.found) // the SDK judges the document
	read := *response
	read.Body = io.NopCloser(bytes.NewReader(body))
	return &read, nil
}

// revokeURL is empty unless the endpoint is on the host that issues the tokens. No other may be sent them.
func (w *metadataWatcher) revokeURL(tokenURL string) string {
	issuer, issuerErr := url.Parse(tokenURL)
	revoker, revokerErr := url.Parse(w.found.Endpoint)
	if issuerErr != nil || revokerErr != nil || revoker.Scheme != issuer.Scheme || revoker.Host != issuer.Host {
		return ""
	}
	return w.found.Endpoint
}

// ErrNotSignedIn is SignOut's error for a server without tokens.
var ErrNotSignedIn = errors.New("you are not signed in")

// SignOut removes a server's tokens, and has them revoked. unrevoked says why they may still be valid.
func SignOut(ctx context.Context, store *credential.Store, name string) (unrevoked, _ error) {
	stored, err := store.Read()
	if err != nil {
		return nil, err
	}
	signedIn := false
	for _, id := range stored.IDs(credential.MCPServer) {
		if id.Name != name {
			continue
		}
		c, err := stored.Get(id)
		if signedIn = true; err == nil {
			err = cmp.Or(revoke(ctx, c, "refresh_token", c.RefreshToken), revoke(ctx, c, "access_token", c.Token))
		}
		unrevoked = cmp.Or(unrevoked, err)
	}
	if !signedIn {
		return nil, fmt.Errorf("%w to %q", ErrNotSignedIn, name)
	}
	_, err = store.Forget(credential.MCPServer, name)
	return unrevoked, err
}

// revoke follows RFC 7009.
func revoke(ctx context.Context, c credential.Credential, kind, token string) error {
	if token == "" {
		return nil
	} else if c.RevokeURL == "" {
		return errors.New("the server offers no way to do that")
	}
	form := url.Values{"token": {token}, "token_type_hint": {kind}}
	inHeader := c.ClientSecret != "" && oauth2.AuthStyle(c.AuthStyle) != oauth2.AuthStyleInParams
	if !inHeader {
		if form.Set("client_id", c.ClientID); c.ClientSecret != "" {
			form.Set("client_secret", c.ClientSecret)
		}
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, c.RevokeURL, strings.NewReader(form.Encode()))
	if err != nil {
		return err
	}
	if request.Header.Set("Content-Type", "application/x-www-form-urlencoded"); inHeader {
		request.SetBasicAuth(url.QueryEscape(c.ClientID), url.QueryEscape(c.ClientSecret))
	}
	request.Close = true
	response, err := (&http.Client{Timeout: oauthTimeout, CheckRedirect: stayOnHost}).Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode >= http.StatusMultipleChoices {
		return fmt.Errorf("the authorization server answered with %d", response.StatusCode)
	}
	return nil
}
