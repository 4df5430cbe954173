package confine

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"sync"

	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/sandbox"
)

// maxWaitingDials bounds the connections of one command that await an answer.
const maxWaitingDials = 256

// A proxy is the one way out for confined commands. It speaks HTTP, tells its
// commands apart by the credentials in their proxy URL, and runs only while it
// has any.
type proxy struct {
	listen func() (net.Listener, error)

	mu       sync.Mutex
	gates    map[string]*gate // by token
	listener net.Listener
	server   *http.Server
}

// newLoopbackProxy is for commands that share this machine's network.
func newLoopbackProxy() *proxy {
	return &proxy{listen: func() (net.Listener, error) { return net.Listen("tcp4", "127.0.0.1:0") }}
}

// admit opens a gate for one command.
func (p *proxy) admit(announce func(machine.Dial)) (*gate, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.gates) == 0 {
		listener, err := p.listen()
		if err != nil {
			return nil, err
		}
		server := &http.Server{Handler: p, ErrorLog: log.New(io.Discard, "", 0)}
		p.gates, p.listener, p.server = map[string]*gate{}, listener, server
		go func() { _ = server.Serve(listener) }() // until the last gate closes
	}
	g := &gate{
		proxy:    p,
		token:    rand.Text(),
		address:  p.listener.Addr().(*net.TCPAddr),
		announce: announce,
		waiting:  map[string]chan<- bool{},
	}
	g.open, g.shut = context.WithCancel(context.Background())
	p.gates[g.token] = g
	return g, nil
}

func (p *proxy) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	credentials := http.Request{Header: http.Header{"Authorization": r.Header["Proxy-Authorization"]}}
	_, token, _ := credentials.BasicAuth()
	p.mu.Lock()
	g := p.gates[token]
	p.mu.Unlock()
	if g == nil {
		w.Header().Set("Proxy-Authenticate", `Basic realm="agent-sidecar"`)
		http.Error(w, "use the proxy URL in HTTPS_PROXY, with its credentials", http.StatusProxyAuthRequired)
		return
	}

	dial, err := destination(r)
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	ctx, cancel := context.WithCancel(r.Context())
	defer cancel()
	defer context.AfterFunc(g.open, cancel)()
	switch err := g.ask(ctx, dial); {
	case err != nil:
		http.Error(w, err.Error(), http.StatusForbidden)
	case r.Method == http.MethodConnect:
		tunnel(g.open, w, dial)
	default:
		relayRequest(w, r.WithContext(ctx), dial)
	}
}

// destination returns where a proxy request wants to go.
func destination(r *http.Request) (machine.Dial, error) {
	dial := machine.Dial{Protocol: "https", Host: sandbox.CanonicalHost(r.URL.Hostname())}
	port := r.URL.Port()
	if r.Method != http.MethodConnect {
		if r.URL.Scheme != "http" {
			return dial, errors.New("this proxy takes CONNECT, or a request for an http URL")
		}
		if dial.Protocol = "http"; port == "" {
			port = "80"
		}
	}
	number, err := strconv.ParseUint(port, 10, 16)
	if err != nil || !sandbox.ValidHost(dial.Host) {
		return dial, fmt.Errorf("%q is not a host and a port", r.URL.Host)
	}
	dial.Port = int(number)
	return dial, nil
}

// A gate is one command's share of a proxy.
type gate struct {
	proxy    *proxy
	token    string
	address  *net.TCPAddr
	announce func(machine.Dial)
	open     context.Context
	shut     context.CancelFunc

	mu      sync.Mutex
	dials   int
	waiting map[string]chan<- bool
}

// variables points the usual tools at the proxy.
func (g *gate) variables(ownLoopback bool) []string {
	address := (&url.URL{Scheme: "http", User: url.UserPassword("sandbox", g.token), Host: g.address.String()}).String()
	direct := ""
	if ownLoopback {
		direct = "localhost,127.0.0.1,::1,0.0.0.0"
	}
	env := []string{"NO_PROXY=" + direct, "no_proxy=" + direct}
	for _, name := range []string{"HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "http_proxy", "https_proxy", "all_proxy", "npm_config_proxy", "npm_config_https_proxy"} {
		env = append(env, name+"="+address)
	}
	return env
}

// ask announces a connection and waits for the answer. It returns nil if that allows it.
func (g *gate) ask(ctx context.Context, dial machine.Dial) error {
	answer := make(chan bool, 1)
	g.mu.Lock()
	if len(g.waiting) >= maxWaitingDials {
		g.mu.Unlock()
		return fmt.Errorf("the sandbox has reached its limit of %d connections that await an answer", maxWaitingDials)
	}
	g.dials++
	dial.ID = strconv.Itoa(g.dials)
	g.waiting[dial.ID] = answer
	g.mu.Unlock()

	g.announce(dial)
	select {
	case allowed := <-answer:
		if allowed {
			return nil
		}
	case <-ctx.Done():
		g.answer(dial.ID, false)
	}
	return errors.New("the sandbox does not allow connections to " + dial.Host)
}

func (g *gate) answer(id string, allow bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if answer, ok := g.waiting[id]; ok {
		delete(g.waiting, id)
		answer <- allow
	}
}

func (g *gate) close() {
	g.shut()
	p := g.proxy
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.gates[g.token] == nil {
		return
	}
	if delete(p.gates, g.token); len(p.gates) == 0 {
		_ = p.server.Close()
		_ = p.listener.Close() // in case Serve has yet to start
	}
}
