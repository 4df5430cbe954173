package e2e

import (
	"crypto/hmac"
	"crypto/sha256"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/coder/websocket"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agent-sidecar/editors/harness/editortest"
	"agent-sidecar/envs/transport"
	"agent-sidecar/internal/rpc"
	"agent-sidecar/internal/testrig"
)

// verifySigV4 follows the published algorithm, and shares no code with the signer.
func verifySigV4(r *http.Request, secret, wantHeaders string) bool {
	parts := regexp.MustCompile(`^AWS4-HMAC-SHA256 Credential=AKID/(\d{8}/test-1/execute-api/aws4_request), SignedHeaders=(\S+), Signature=(\w+)$`).
		FindStringSubmatch(r.Header.Get("Authorization"))
	if parts == nil || parts[2] != wantHeaders {
		return false
	}
	r.Header.Set("Host", r.Host)
	var headers strings.Builder
	for name := range strings.SplitSeq(parts[2], ";") {
		fmt.Fprintf(&headers, "%s:%s\n", name, r.Header.Get(name))
	}
	body, _ := io.ReadAll(r.Body)
	canonical := fmt.Appendf(nil, "%s\n%s\n%s\n%s\n%s\n%x", r.Method, r.URL.EscapedPath(), r.URL.Query().Encode(), &headers, parts[2], sha256.Sum256(body))
	toSign := fmt.Sprintf("AWS4-HMAC-SHA256\n%s\n%s\n%x", r.Header.Get("X-Amz-Date"), parts[1], sha256.Sum256(canonical))

	key := []byte("AWS4" + secret)
	for _, text := range append(strings.Split(parts[1], "/"), toSign) {
		mac := hmac.New(sha256.New, key)
		mac.Write([]byte(text))
		key = mac.Sum(nil)
	}
	return fmt.Sprintf("%x", key) == parts[3]
}

// directService is a registry that refuses its first upgrade with 409, and then joins a client to the executor.
func directService(t *testing.T, extraHeaders string) (url string, registrations *atomic.Int32) {
	registrations = new(atomic.Int32)
	executors := make(chan rpc.Transport, 8)
	mux := http.NewServeMux()
	mux.HandleFunc("POST /cloud/environment/far/direct/register", func(w http.ResponseWriter, r *http.Request) {
		if !verifySigV4(r, "secret", "content-type;host;x-amz-date"+extraHeaders) {
			http.Error(w, "the signature does not match", http.StatusForbidden)
			return
		}
		fmt.Fprintf(w, `{"environment_id":"far","transport":"direct_jsonrpc_v1","registration_id":"r","url":"ws://%s/executor?n=%d&a=b"}`, r.Host, registrations.Add(1))
	})
	mux.HandleFunc("GET /executor", func(w http.ResponseWriter, r *http.Request) {
		assert.True(t, verifySigV4(r, "secret", "host;x-amz-date"+extraHeaders))
		if r.URL.Query().Get("n") == "1" {
			w.WriteHeader(http.StatusConflict)
		} else if conn, err := websocket.Accept(w, r, nil); err == nil {
			executors <- transport.Websocket(conn)
		}
	})
	mux.Handle("/", transport.WebsocketHandler("", func(client rpc.Transport) {
		select {
		case executor := <-executors:
			assert.NoError(t, transport.Forward(client, executor))
		case <-t.Context().Done():
		}
	}))
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)
	return server.URL, registrations
}

func directArguments(url string, more ...string) []string {
	return append(strings.Fields("exec-server --remote-transport direct --aws-sigv4 --aws-region test-1 --environment-id far --remote "+url), more...)
}

func TestDirectSignsWithCredentialsFromVariables(t *testing.T) {
	t.Parallel()
	url, registrations := directService(t, "")
	far := testrig.Dir(t, nil)
	cmd := farCommand(far, testrig.Binary(t), directArguments(url)...)
	cmd.Env = append(cmd.Env, "AWS_ACCESS_KEY_ID=AKID", "AWS_SECRET_ACCESS_KEY=secret")
	require.Contains(t, startDaemon(t, cmd).line(), "connected to")
	assert.EqualValues(t, 2, registrations.Load(), "a 409 leads to a new registration")

	workOn(t, editortest.Start(t, farEntry("url = 'ws%s'", strings.TrimPrefix(url, "http"))), "far", far)
}

func TestDirectSignsWithCredentialsFromACommand(t *testing.T) {
	t.Parallel()
	url, _ := directService(t, ";x-amz-security-token")
	const credentials = `{"Version": 1, "AccessKeyId": "AKID", "SecretAccessKey": %q, "SessionToken": "session"}`
	far := testrig.Dir(t, map[string]string{"right": fmt.Sprintf(credentials, "secret"), "wrong": fmt.Sprintf(credentials, "other")})

	output, status := runOurs(t, far, directArguments(url, "--aws-credential-command", "cat wrong")...)
	assert.Equal(t, 1, status)
	assert.Contains(t, output, "the signature does not match")
	assert.Contains(t, startOurs(t, far, directArguments(url, "--aws-credential-command", "cat right")...).line(), "connected to")
}
