//go:build containers && ssh && linux

package e2e

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"testing"

	"github.com/coder/websocket"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agent-sidecar/internal/testrig"
)

// The channels of Kubernetes' exec protocol, which are the first byte of each message.
const (
	stdinChannel byte = iota
	stdoutChannel
	stderrChannel
	statusChannel
)

type channel struct {
	conn *websocket.Conn
	id   byte
}

func (c channel) Write(data []byte) (int, error) {
	return len(data), c.conn.Write(context.Background(), websocket.MessageBinary, append([]byte{c.id}, data...))
}

// serveCluster stands in for an API server with one pod, staging/api-0, whose containers are the engine's.
func (e *engine) serveCluster() (address string) {
	const pod = "/api/v1/namespaces/staging/pods/api-0"
	mux := http.NewServeMux()
	for path, body := range map[string]string{
		"/api":    `{"kind": "APIVersions", "versions": ["v1"]}`,
		"/apis":   `{"kind": "APIGroupList", "groups": []}`,
		"/api/v1": `{"kind": "APIResourceList", "groupVersion": "v1", "resources": [{"name": "pods", "singularName": "pod", "namespaced": true, "kind": "Pod"}]}`,
		pod: `{"kind": "Pod", "apiVersion": "v1", "metadata": {"name": "api-0", "namespace": "staging"},
			"spec": {"containers": [{"name": "proxy"}, {"name": "app"}]}, "status": {"phase": "Running"}}`,
	} {
		mux.HandleFunc(path, func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Type", "application/json")
			fmt.Fprint(w, body)
		})
	}
	mux.HandleFunc(pod+"/exec", e.serveExec)
	server := httptest.NewServer(mux)
	e.t.Cleanup(server.Close)
	return server.Listener.Addr().String()
}

func (e *engine) serveExec(w http.ResponseWriter, r *http.Request) {
	conn, err := websocket.Accept(w, r, &websocket.AcceptOptions{Subprotocols: []string{"v5.channel.k8s.io"}})
	if !assert.NoError(e.t, err) {
		return
	}
	conn.SetReadLimit(-1)
	query := r.URL.Query()
	cmd := e.command(e.dir+"/bin/podman", append([]string{"exec", "--interactive", query.Get("container")}, query["command"]...)...)
	cmd.Stdout, cmd.Stderr = channel{conn, stdoutChannel}, channel{conn, stderrChannel}
	stdin, _ := cmd.StdinPipe()
	go func() {
		defer stdin.Close()
		for {
			_, message, err := conn.Read(context.Background())
			if err != nil || message[0] != stdinChannel {
				return
			}
			_, _ = stdin.Write(message[1:]) // the command's end is reported below
		}
	}()
	status := "Success"
	if cmd.Run() != nil {
		status = "Failure"
	}
	fmt.Fprintf(channel{conn, statusChannel}, `{"status": %q}`, status)
	_ = conn.Close(websocket.StatusNormalClosure, "")
}

func TestContainerInAPodStaysInItsCluster(t *testing.T) {
	e := startEngine(t)
	client, err := exec.LookPath("kubectl")
	require.NoError(t, err)
	e.install("kubectl", "exec "+client+` "$@"`)
	e.run("app", "--user dev")
	link := layCable(t, e.serveCluster())
	other := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("the other cluster was contacted") }))
	defer other.Close()
	const context = "it's $(dev)"
	kubeconfig := e.dir + "/laptop/.kube/config"
	write := func(path, current, namespace, server string) {
		testrig.WriteFile(t, path, fmt.Sprintf(`{"current-context": %q,
			"contexts": [{"name": %q, "context": {"cluster": "dev", "namespace": %q}}, {"name": "prod", "context": {"cluster": "prod"}}],
			"clusters": [{"name": "dev", "cluster": {"server": %q}}, {"name": "prod", "cluster": {"server": %q}}]}`, current, context, namespace, server, other.URL))
	}
	write(kubeconfig, context, "staging", "http://"+link.address)
	assert.Contains(t, e.ours(0, "env add api --pod api-0 --container app"), "gets a mirror of this project")
	assert.Contains(t, e.ours(1, "env add gone --everywhere --pod api-1"), "check the pod's name")
	assert.Contains(t, e.ours(1, "env add typo --pod api-0 --context dve"), "kubectl config get-contexts")

	write(kubeconfig, "prod", "default", "http://"+link.address)
	write(e.dir+"/twin", context, "staging", other.URL)
	assert.Contains(t, e.ours(0, "env check api", "KUBECONFIG="+e.dir+"/twin"), "route pod staging/api-0/app")

	ed := e.editor(fmt.Sprintf("pod = 'api-0'\ncontainer = 'app'\nnamespace = 'staging'\ncontext = %q\nenv.KUBECONFIG = %q", context, kubeconfig))
	e.workConfined(ed, "1000", "/home/dev/outside")
	countThrough(t, ed, e.app, 2, link.cut)
}
