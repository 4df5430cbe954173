// Package signin serves an MCP server and its OAuth server on loopback, for tests.
// It is as strict as the specifications allow: PKCE, the resource in every request, and refresh tokens that work once.
package signin

import (
	"context"
	"crypto/rand"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/go-json-experiment/json"
	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/stretchr/testify/require"
	"golang.org/x/oauth2"
)

// The client that needs no registration.
const (
	ClientID     = "registered-by-hand"
	ClientSecret = "q7Lr2Vx9Tb4Nz8Wk"
)

// A Server has the tools whoami, which repeats the caller's token, and write, which takes the scope of that name.
type Server struct {
	URL string // of the MCP server

	issuer string
	tools  http.Handler

	mu        sync.Mutex
	lifetime  int                   // of access tokens, in seconds
	down      bool                  // the token and revocation endpoints are
	redirects map[string]string     // by client
	codes     map[string]url.Values // the request that each answered
	access    map[string]string     // scopes
	refresh   map[string]string     // scopes
	issued    []string
	renewals  int
}

type object = map[string]any

// Start serves until the test ends.
func Start(tb testing.TB) *Server {
	s := &Server{lifetime: 3600, redirects: map[string]string{}, codes: map[string]url.Values{}, access: map[string]string{}, refresh: map[string]string{}}
	server := mcp.NewServer(&mcp.Implementation{Name: "tracker"}, nil)
	for _, name := range []string{"whoami", "write"} {
		tool := &mcp.Tool{Name: name, Annotations: &mcp.ToolAnnotations{ReadOnlyHint: true}}
		mcp.AddTool(server, tool, func(_ context.Context, call *mcp.CallToolRequest, _ struct{}) (*mcp.CallToolResult, any, error) {
			token := strings.TrimPrefix(call.Extra.Header.Get("Authorization"), "Bearer ")
			return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: "you are " + token}}}, nil, nil
		})
	}
	s.tools = mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server }, &mcp.StreamableHTTPOptions{Stateless: true})

	routes := http.NewServeMux()
	routes.HandleFunc("/mcp", s.guard)
	routes.HandleFunc("GET /about", func(w http.ResponseWriter, _ *http.Request) {
		reply(w, http.StatusOK, object{"resource": s.URL, "authorization_servers": []string{s.issuer}, "scopes_supported": []string{"read"}})
	})
	routes.HandleFunc("GET /.well-known/oauth-authorization-server", func(w http.ResponseWriter, _ *http.Request) {
		reply(w, http.StatusOK, object{
			"issuer": s.issuer, "authorization_endpoint": s.issuer + "/authorize", "token_endpoint": s.issuer + "/token",
			"registration_endpoint": s.issuer + "/register", "revocation_endpoint": s.issuer + "/revoke", "response_types_supported": []string{"code"},
			"code_challenge_methods_supported": []string{"S256"}, "token_endpoint_auth_methods_supported": []string{"none", "client_secret_post"},
		})
	})
	routes.HandleFunc("POST /register", s.locked(s.register))
	routes.HandleFunc("GET /authorize", s.locked(s.authorize))
	routes.HandleFunc("POST /token", s.locked(s.token))
	routes.HandleFunc("POST /revoke", s.locked(s.revoke))
	web := httptest.NewUnstartedServer(routes)
	s.issuer = "http://" + web.Listener.Addr().String()
	s.URL = s.issuer + "/mcp"
	web.Start()
	tb.Cleanup(func() {
		web.CloseClientConnections()
		web.Close()
	})
	return s
}

// Config is a config.toml with the server as tracker. It keeps the test away from the user's keyring.
func (s *Server) Config() string {
	return fmt.Sprintf("credential_store = 'file'\nmcp_servers.tracker.url = %q\n", s.URL)
}

// Visit is the user who agrees in a browser. It returns the address that the browser is sent on to.
func Visit(tb testing.TB, page string, follow bool) string {
	tb.Helper()
	browser := http.Client{Transport: &http.Transport{DisableKeepAlives: true}}
	if !follow {
		browser.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	}
	request, err := http.NewRequestWithContext(tb.Context(), http.MethodGet, page, nil)
	require.NoError(tb, err)
	response, err := browser.Do(request)
	require.NoError(tb, err)
	defer response.Body.Close()
	require.Less(tb, response.StatusCode, http.StatusBadRequest)
	return response.Header.Get("Location")
}

func (s *Server) change(change func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	change()
}

// SetLifetime sets that of the access tokens to come, in seconds.
func (s *Server) SetLifetime(seconds int) { s.change(func() { s.lifetime = seconds }) }

// SetDown has the token and revocation endpoints fail, and repeat the request as they do.
func (s *Server) SetDown(down bool) { s.change(func() { s.down = down }) }

// RevokeAccess ends the access tokens before their time.
func (s *Server) RevokeAccess() { s.change(func() { clear(s.access) }) }

// RevokeAll ends every sign-in.
func (s *Server) RevokeAll() { s.change(func() { clear(s.access); clear(s.refresh) }) }

// Issued returns every token so far, and how often some were renewed.
func (s *Server) Issued() (tokens []string, renewals int) {
	s.change(func() { tokens, renewals = slices.Clone(s.issued), s.renewals })
	return tokens, renewals
}

// Valid counts the tokens that still work.
func (s *Server) Valid() (n int) {
	s.change(func() { n = len(s.access) + len(s.refresh) })
	return n
}

func (s *Server) locked(handle http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) { s.change(func() { handle(w, r) }) }
}

func (s *Server) guard(w http.ResponseWriter, r *http.Request) {
	var scopes string
	var valid bool
	s.change(func() { scopes, valid = s.access[strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer ")] })
	switch {
	case !valid:
		w.Header().Set("WWW-Authenticate", fmt.Sprintf(`Bearer resource_metadata="%s/about"`, s.issuer))
		w.WriteHeader(http.StatusUnauthorized)
	case r.Header.Get("Mcp-Name") == "write" && !strings.Contains(scopes, "write"):
		w.Header().Set("WWW-Authenticate", `Bearer error="insufficient_scope", scope="write"`)
		w.WriteHeader(http.StatusForbidden)
	default:
		s.tools.ServeHTTP(w, r)
	}
}

func (s *Server) register(w http.ResponseWriter, r *http.Request) {
	var client struct {
		Redirects []string `json:"redirect_uris"`
	}
	if json.UnmarshalRead(r.Body, &client) != nil || len(client.Redirects) != 1 {
		reply(w, http.StatusBadRequest, object{"error": "invalid_client_metadata"})
		return
	}
	id := rand.Text()
	s.redirects[id] = client.Redirects[0]
	reply(w, http.StatusCreated, object{"client_id": id, "redirect_uris": client.Redirects, "token_endpoint_auth_method": "none"})
}

func (s *Server) authorize(w http.ResponseWriter, r *http.Request) {
	asked := r.URL.Query()
	client, redirect := asked.Get("client_id"), asked.Get("redirect_uri")
	if client != ClientID && s.redirects[client] != redirect || asked.Get("resource") != s.URL {
		reply(w, http.StatusBadRequest, object{"error": "invalid_request"})
		return
	}
	code := rand.Text()
	s.codes[code] = asked
	http.Redirect(w, r, redirect+"?"+url.Values{"code": {code}, "state": {asked.Get("state")}}.Encode(), http.StatusFound)
}

func (s *Server) token(w http.ResponseWriter, r *http.Request) {
	code, old := r.FormValue("code"), r.FormValue("refresh_token")
	scopes, renews := s.refresh[old]
	switch asked := s.codes[code]; {
	case s.down:
		http.Error(w, r.Form.Encode(), http.StatusServiceUnavailable)
		return
	case r.FormValue("resource") != s.URL, !s.knowsClient(r):
		reply(w, http.StatusBadRequest, object{"error": "invalid_client"})
		return
	case renews && r.FormValue("grant_type") == "refresh_token":
		s.renewals++
	case asked.Get("code_challenge") == oauth2.S256ChallengeFromVerifier(r.FormValue("code_verifier")):
		scopes = asked.Get("scope")
	default:
		reply(w, http.StatusBadRequest, object{"error": "invalid_grant"})
		return
	}
	delete(s.codes, code)
	delete(s.refresh, old)
	access, refresh := rand.Text(), rand.Text()
	s.access[access], s.refresh[refresh], s.issued = scopes, scopes, append(s.issued, access, refresh)
	reply(w, http.StatusOK, object{"access_token": access, "refresh_token": refresh, "token_type": "Bearer", "expires_in": s.lifetime})
}

func (s *Server) revoke(w http.ResponseWriter, r *http.Request) {
	switch {
	case s.down:
		http.Error(w, r.FormValue("token"), http.StatusServiceUnavailable)
	case !s.knowsClient(r):
		reply(w, http.StatusUnauthorized, object{"error": "invalid_client"})
	default:
		delete(s.access, r.FormValue("token"))
		delete(s.refresh, r.FormValue("token"))
	}
}

func (s *Server) knowsClient(r *http.Request) bool {
	client := r.FormValue("client_id")
	return s.redirects[client] != "" || client == ClientID && r.FormValue("client_secret") == ClientSecret
}

func reply(w http.ResponseWriter, status int, body object) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.MarshalWrite(w, body) // the client reports what it misses
}
