package testrig

import (
	"bufio"
	"crypto/rand"
	"fmt"
	"io"
	mathrand "math/rand/v2"
	"net"
	"net/http"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// Page is what a test server answers, followed by its name.
const Page = "the page of "

// Any test binary becomes a server with the arguments: test-server ADDRESS NAME.
func init() {
	if len(os.Args) != 4 || os.Args[1] != "test-server" {
		return
	}
	listener, err := net.Listen("tcp", os.Args[2])
	if err == nil {
		fmt.Println("listening")
		err = http.Serve(listener, testServer(os.Args[3]))
	}
	fmt.Println(err)
	os.Exit(1)
}

// testServer also upgrades a connection as a websocket's server does. It then echoes, and says bye after a half-close.
type testServer string

func (name testServer) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if r.Header.Get("Upgrade") == "" {
		_, _ = io.WriteString(w, Page+string(name))
	} else if conn, buffered, err := http.NewResponseController(w).Hijack(); err == nil {
		defer conn.Close()
		_, _ = io.WriteString(conn, "HTTP/1.1 101 Switching Protocols\r\n\r\n")
		_, _ = io.Copy(conn, buffered.Reader)
		_, _ = io.WriteString(conn, "bye")
	}
}

// ServerScript is a bash script that leaves a server running, and prints "listening" once it is.
func ServerScript(tb testing.TB, address, name string) string {
	program, err := os.Executable()
	require.NoError(tb, err)
	return fmt.Sprintf(`read -r line < <(%q test-server %q %q); echo "$line"`, program, address, name)
}

// Serve runs the same server in this process, on a free port of host.
func Serve(tb testing.TB, host, name string) (port int) {
	listener, err := net.Listen("tcp", net.JoinHostPort(host, "0"))
	require.NoError(tb, err)
	server := &http.Server{Handler: testServer(name)}
	go func() { _ = server.Serve(listener) }()
	tb.Cleanup(func() { _ = server.Close() })
	return listener.Addr().(*net.TCPAddr).Port
}

// FreePort returns one below the range from which the system gives out ports, so that it stays free.
func FreePort() int {
	for {
		port := 10_000 + mathrand.N(20_000)
		if listener, err := net.Listen("tcp", fmt.Sprint("127.0.0.1:", port)); err == nil && listener.Close() == nil {
			return port
		}
	}
}

// Fetch returns the page at url, over a connection of its own, or else the error's text.
func Fetch(tb testing.TB, url string) string {
	request, err := http.NewRequestWithContext(Context(tb), http.MethodGet, url, nil)
	require.NoError(tb, err)
	response, err := (&http.Transport{DisableKeepAlives: true}).RoundTrip(request)
	if err != nil {
		return err.Error()
	}
	defer response.Body.Close()
	page, _ := io.ReadAll(response.Body) // a cut one differs
	return string(page)
}

// Upgrade returns a connection to the test server at url that echoes.
func Upgrade(tb testing.TB, url string) *net.TCPConn {
	conn, err := net.Dial("tcp", strings.TrimPrefix(url, "http://"))
	require.NoError(tb, err)
	tb.Cleanup(func() { _ = conn.Close() })
	deadline, _ := Context(tb).Deadline()
	require.NoError(tb, conn.SetDeadline(deadline))
	_, err = io.WriteString(conn, "GET / HTTP/1.1\r\nHost: x\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n")
	require.NoError(tb, err)
	response, err := http.ReadResponse(bufio.NewReader(conn), nil) //nolint:bodyclose // the body is the connection
	require.NoError(tb, err)
	require.Equal(tb, http.StatusSwitchingProtocols, response.StatusCode)
	return conn.(*net.TCPConn)
}

// RequireEcho sends more than any window holds through an upgraded connection, and half-closes it.
func RequireEcho(tb testing.TB, url string) {
	conn, sent := Upgrade(tb, url), make([]byte, 20<<20)
	_, _ = rand.Read(sent)
	go func() {
		_, _ = conn.Write(sent) // a failure shows in the echo
		_ = conn.CloseWrite()
	}()
	got, err := io.ReadAll(conn)
	require.NoError(tb, err)
	same := string(got) == string(sent)+"bye"
	require.True(tb, same, "got %d bytes of %d, or others", len(got), len(sent)+len("bye"))
}
