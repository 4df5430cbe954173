// Package rendezvous joins a client to an executor that accepts no inbound
// connection. Both dial a Server, which introduces them and then relays frames
// that are encrypted from end to end. The formats are Codex's.
package rendezvous

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/coder/websocket"
	"github.com/go-json-experiment/json"

	"agent-sidecar/envs"
	"agent-sidecar/envs/transport"
	"agent-sidecar/envs/transport/rendezvous/noise"
)

const (
	securityProfile = "noise_hybrid_ik_v1"
	maxBody         = 64 << 10
	requestTimeout  = 15 * time.Second
)

type registerRequest struct {
	SecurityProfile string          `json:"security_profile"`
	ExecutorKey     noise.PublicKey `json:"executor_public_key"`
}

type connectRequest struct {
	ClientKey noise.PublicKey `json:"harness_public_key"`
}

// An introduction answers both; the last two fields are for clients only.
type introduction struct {
	EnvironmentID   string          `json:"environment_id"`
	URL             string          `json:"url"`
	SecurityProfile string          `json:"security_profile"`
	RegistrationID  string          `json:"executor_registration_id"`
	ExecutorKey     noise.PublicKey `json:"executor_public_key,omitzero"`
	Authorization   string          `json:"harness_key_authorization,omitzero"`
}

type validateRequest struct {
	RegistrationID string          `json:"executor_registration_id"`
	ClientKey      noise.PublicKey `json:"harness_public_key"`
	Authorization  string          `json:"harness_key_authorization"`
}

type validateReply struct {
	Valid bool `json:"valid"`
}

type errorReply struct {
	Error struct {
		Code    string `json:"code"`
		Message string `json:"message"`
	} `json:"error"`
}

// A Registry is one environment at a rendezvous, as either end sees it.
type Registry struct {
	URL           string
	EnvironmentID string
	Client        *http.Client
	// Authorize adds credentials to the header of a request that will have the given body.
	Authorize func(request *http.Request, body []byte) error
}

// WithHeader is an Authorize for credentials that never change.
func WithHeader(header http.Header) func(*http.Request, []byte) error {
	return func(request *http.Request, _ []byte) error {
		maps.Copy(request.Header, header)
		return nil
	}
}

func (r *Registry) post(ctx context.Context, action string, params, reply any) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	body, err := json.Marshal(params)
	if err != nil {
		return err
	}
	address := strings.TrimRight(r.URL, "/") + "/cloud/environment/" + url.PathEscape(r.EnvironmentID) + "/" + action
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, address, bytes.NewReader(body))
	if err != nil {
		return err
	}
	request.Header.Set("Content-Type", "application/json")
	if err := r.Authorize(request, body); err != nil {
		return err
	}
	response, err := r.Client.Do(request)
	if err != nil {
		return transport.Unreachable(err)
	}
	defer response.Body.Close()
	if response.StatusCode/100 != 2 {
		return unwrapRefusal(transport.Refusal(response))
	}
	if err := json.UnmarshalRead(io.LimitReader(response.Body, maxBody), reply); err != nil {
		return fmt.Errorf("the answer to %s is not a rendezvous's: %w", action, err)
	}
	return nil
}

// codeOffline refuses a client whose executor is not connected.
const codeOffline = "environment_offline"

// unwrapRefusal keeps only the message of a refusal whose body is an errorReply.
func unwrapRefusal(err error) error {
	var reply errorReply
	if status, ok := errors.AsType[*transport.StatusError](err); ok && json.Unmarshal([]byte(status.Body), &reply) == nil && reply.Error.Message != "" {
		status.Body = transport.Printable(reply.Error.Message)
	}
	if reply.Error.Code == codeOffline {
		return envs.WithRemedy(err, "run `agent-sidecar exec-server --remote URL --environment-id ID` on that machine")
	}
	return err
}

// introduce asks where to dial, and checks that the answer is about our environment.
func (r *Registry) introduce(ctx context.Context, action string, params any) (introduction, error) {
	var answer introduction
	if err := r.post(ctx, action, params, &answer); err != nil {
		return answer, err
	}
	if answer.SecurityProfile != securityProfile {
		return answer, fmt.Errorf("the rendezvous offers the security profile %.40q, not %s", answer.SecurityProfile, securityProfile)
	}
	return answer, r.checkAnswer(answer.EnvironmentID, answer.URL)
}

func (r *Registry) checkAnswer(environmentID, relayURL string) error {
	if environmentID != r.EnvironmentID {
		return fmt.Errorf("the rendezvous answered for %.70q, not %q", environmentID, r.EnvironmentID)
	}
	if _, err := transport.ParseConfidential(relayURL, "ws", "wss"); err != nil {
		return fmt.Errorf("the rendezvous gave an address that cannot be used: %w", err)
	}
	return nil
}

func (r *Registry) dial(ctx context.Context, relayURL string, header http.Header) (*websocket.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	conn, err := transport.DialWebsocket(ctx, r.Client, relayURL, header)
	if err != nil {
		return nil, unwrapRefusal(err)
	}
	conn.SetReadLimit(maxFrame)
	return conn, nil
}
