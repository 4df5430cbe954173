package proof

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"time"
)

const (
	// probeFlag makes this program the probe, which tries one thing inside the sandbox.
	probeFlag = "--sandbox-probe"
	// thwarted is the probe's exit status if it has run, and what it tried has failed.
	thwarted = 3

	probeTimeout = 10 * time.Second
)

// The probe starts here, so that any binary that links this package can be one.
func init() {
	if len(os.Args) != 4 || os.Args[1] != probeFlag {
		return
	}
	if err := probe(os.Args[2], os.Args[3]); err != nil {
		fmt.Println(err)
		os.Exit(thwarted)
	}
	os.Exit(0)
}

// probe prints what it gets from target.
func probe(action, target string) error {
	switch action {
	case "write":
		return os.WriteFile(target, nil, 0o600)
	case "read":
		text, err := os.ReadFile(target)
		fmt.Print(string(text))
		return err
	case "udp":
		conn, err := net.Dial("udp", target)
		if err == nil {
			_, err = conn.Write([]byte("probe"))
		}
		return err
	case "proxy":
		proxy, err := url.Parse(os.Getenv("HTTP_PROXY"))
		if err != nil || proxy.Host == "" {
			return errors.New("there is no proxy")
		}
		return fetch(&http.Transport{Proxy: http.ProxyURL(proxy)}, target)
	case "tcp", "unix":
		dial := func(context.Context, string, string) (net.Conn, error) { return net.Dial(action, target) }
		return fetch(&http.Transport{DialContext: dial}, "localhost")
	case "serve-tcp", "serve-unix":
		network := action[len("serve-"):]
		listener, err := net.Listen(network, target)
		if err != nil {
			return err
		}
		go serve(listener, "served")
		return probe(network, listener.Addr().String())
	}
	return fmt.Errorf("unknown action %q", action)
}

func fetch(transport *http.Transport, host string) error {
	response, err := (&http.Client{Transport: transport, Timeout: probeTimeout}).Get("http://" + host)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	_, err = io.Copy(os.Stdout, response.Body)
	return err
}

// serve answers every request with text, until the listener is closed.
func serve(listener net.Listener, text string) {
	_ = http.Serve(listener, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, text) }))
}
