package rendezvous

import (
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/go-json-experiment/json"

	"agent-sidecar/envs/transport"
)

const (
	ticketLife = time.Minute
	// maxTickets is how many unused tickets one token may have.
	maxTickets = 1024
)

// A Server is a registry and a relay. It stores nothing: after a restart,
// executors register again and clients resume.
type Server struct {
	http.Handler
	grants    []Grant
	publicURL string
	log       *slog.Logger

	mu        sync.Mutex // guards the rest, and each registration's clients
	tickets   map[string]ticket
	executors map[string]*registration // those that are connected, by environment id
}

// A ticket is a secret that is good for one purpose, once, for a short time.
type ticket struct {
	purpose      purpose
	registration *registration
	clientKey    string // the fingerprint that it vouches for
	grant        *Grant
	expires      time.Time
}

type purpose string

const (
	executorURL purpose = "executor"
	clientURL   purpose = "client"
	vouching    purpose = "vouching"
)

// NewServer returns a Server. Behind a proxy, publicURL is the https:// address
// that the proxy serves it at; otherwise it is empty.
func NewServer(grants []Grant, publicURL string, log *slog.Logger) *Server {
	mux := http.NewServeMux()
	s := &Server{
		Handler: mux, grants: grants, publicURL: strings.TrimRight(publicURL, "/"), log: log,
		tickets: map[string]ticket{}, executors: map[string]*registration{},
	}
	mux.HandleFunc("GET /readyz", func(http.ResponseWriter, *http.Request) {})
	mux.HandleFunc("POST /cloud/environment/{id}/register", action(s, ExecutorRole, s.register))
	mux.HandleFunc("POST /cloud/environment/{id}/validate", action(s, ExecutorRole, s.validate))
	mux.HandleFunc("POST /cloud/environment/{id}/connect", action(s, ClientRole, s.connect))
	mux.HandleFunc("GET /relay/executor", s.relayExecutor)
	mux.HandleFunc("GET /relay/client", s.relayClient)
	return s
}

// A refusal is an error with its HTTP status, and a code that Codex knows.
type refusal struct {
	status        int
	code, message string
}

func (r refusal) Error() string { return r.message }

func refuse(w http.ResponseWriter, err error) {
	r, ok := errors.AsType[refusal](err)
	if !ok {
		r = refusal{http.StatusBadRequest, "bad_request", err.Error()}
	}
	var reply errorReply
	reply.Error.Code, reply.Error.Message = r.code, r.message
	answer(w, r.status, reply)
}

func answer(w http.ResponseWriter, status int, reply any) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.MarshalWrite(w, reply) // if the caller has gone, there is nobody to tell
}

// action serves a registry request that only tokens of one role may make.
func action[P, R any](s *Server, role string, handle func(*http.Request, *Grant, P) (R, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		var params P
		var reply R
		grant, err := s.authorize(r, role)
		if err == nil {
			err = json.UnmarshalRead(http.MaxBytesReader(w, r.Body, maxBody), &params)
		}
		if errors.As(err, new(*http.MaxBytesError)) {
			err = fmt.Errorf("the request is over the limit of %d KiB", maxBody>>10)
		}
		if err == nil {
			reply, err = handle(r, grant, params)
		}
		if err != nil {
			refuse(w, err)
			return
		}
		answer(w, http.StatusOK, reply)
	}
}

func (s *Server) authorize(r *http.Request, role string) (*Grant, error) {
	id := r.PathValue("id")
	for i := range s.grants {
		grant := &s.grants[i]
		if !transport.Bears(r, grant.Token) {
			continue
		}
		if !grant.covers(role, id) {
			return nil, refusal{http.StatusForbidden, "forbidden", fmt.Sprintf("this is no %s token for %.70q", role, id)}
		}
		return grant, nil
	}
	return nil, refusal{http.StatusUnauthorized, "unauthorized", "the bearer token is missing or wrong"}
}

func (s *Server) register(r *http.Request, grant *Grant, params registerRequest) (introduction, error) {
	if params.SecurityProfile != securityProfile {
		return introduction{}, fmt.Errorf("security_profile must be %s", securityProfile)
	}
	if err := params.ExecutorKey.Validate(); err != nil {
		return introduction{}, err
	}
	reg := &registration{id: rand.Text(), environmentID: r.PathValue("id"), key: params.ExecutorKey}
	return s.introduce(r, ticket{purpose: executorURL, registration: reg, grant: grant})
}

func (s *Server) connect(r *http.Request, grant *Grant, params connectRequest) (introduction, error) {
	if err := params.ClientKey.Validate(); err != nil {
		return introduction{}, err
	}
	reg := s.executor(r.PathValue("id"))
	if reg == nil {
		return introduction{}, refusal{http.StatusConflict, codeOffline, "its executor is not connected"}
	}
	intro, err := s.introduce(r, ticket{purpose: clientURL, registration: reg, grant: grant})
	if err == nil {
		intro.ExecutorKey = reg.key
		intro.Authorization, err = s.issue(ticket{purpose: vouching, registration: reg, grant: grant, clientKey: params.ClientKey.Fingerprint()})
	}
	return intro, err
}

func (s *Server) validate(r *http.Request, _ *Grant, params validateRequest) (validateReply, error) {
	t, ok := s.redeem(params.Authorization, vouching)
	return validateReply{ok && t.registration.id == params.RegistrationID && t.registration.environmentID == r.PathValue("id") &&
		params.ClientKey.Validate() == nil && t.clientKey == params.ClientKey.Fingerprint()}, nil
}

func (s *Server) introduce(r *http.Request, t ticket) (introduction, error) {
	base := s.publicURL
	switch {
	case base != "":
	case r.TLS != nil:
		base = "https://" + r.Host
	default:
		base = "http://" + r.Host
	}
	secret, err := s.issue(t)
	return introduction{
		EnvironmentID:   t.registration.environmentID,
		URL:             fmt.Sprintf("ws%s/relay/%s?ticket=%s", strings.TrimPrefix(base, "http"), t.purpose, secret),
		SecurityProfile: securityProfile,
		RegistrationID:  t.registration.id,
	}, err
}

func (s *Server) issue(t ticket) (string, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	now, held := time.Now(), 0
	for secret, other := range s.tickets {
		if now.After(other.expires) {
			delete(s.tickets, secret)
		} else if other.grant == t.grant {
			held++
		}
	}
	if held >= maxTickets {
		return "", refusal{http.StatusTooManyRequests, "too_many_requests", fmt.Sprintf("this token has reached its limit of %d unused tickets", maxTickets)}
	}
	secret := rand.Text()
	t.expires = now.Add(ticketLife)
	s.tickets[secret] = t
	return secret, nil
}

func (s *Server) redeem(secret string, p purpose) (ticket, bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	t := s.tickets[secret]
	delete(s.tickets, secret)
	return t, t.purpose == p && time.Now().Before(t.expires)
}

func (s *Server) executor(environmentID string) *registration {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.executors[environmentID]
}
