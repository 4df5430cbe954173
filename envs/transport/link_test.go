package transport

import (
	"bytes"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agent-sidecar/internal/rpc"
	"agent-sidecar/internal/testrig"
)

func TestMain(m *testing.M) { testrig.Main(m) }

func shell(t *testing.T, script string) rpc.Transport {
	transport, err := Program{Name: "sh", Args: []string{"-c", script}}.Dial()
	require.NoError(t, err)
	t.Cleanup(func() { _ = transport.Close() })
	return transport
}

func TestALaunchersLastOutputIsReadBeforeItsFailure(t *testing.T) {
	transport := shell(t, `echo '{}'; seq 100000 >&2; printf '\033[2JHost key verification failed.\r\n' >&2; exit 255`)
	message, err := transport.ReadMessage()
	require.NoError(t, err)
	assert.Equal(t, "{}", string(message))

	_, err = transport.ReadMessage()
	require.ErrorContains(t, err, "sh ended (exit status 255)")
	assert.ErrorContains(t, err, "verification failed.\nFix: connect once")
	assert.ErrorAs(t, err, new(loginRefusal))
	assert.NotContains(t, err.Error(), "\033")
	assert.Less(t, len(err.Error()), 3000)
}

func TestCloseEndsALauncherThatIgnoresItsInput(t *testing.T) {
	transport := shell(t, `sleep 3600 & echo "{\"pid\":$!}"; wait`)
	message, err := transport.ReadMessage()
	require.NoError(t, err)
	pid, err := strconv.Atoi(strings.Trim(string(message), `{"pid:}`))
	require.NoError(t, err)
	require.NoError(t, transport.Close())
	testrig.AwaitDeath(t, pid)
}

func TestOnlySSHIsLaunchedWithSocketsAndEachLauncherCanWaitOnItsInput(t *testing.T) {
	for name, kind := range map[string]string{"ssh": "-S", "docker": "-p"} {
		path := t.TempDir() + "/" + name
		testrig.Symlink(t, "/bin/sh", path)
		launcher, err := Program{Name: path, Args: []string{"-c", "test " + kind + " /dev/stdin && cat"}}.Launch()
		require.NoError(t, err)
		sent := bytes.Repeat([]byte("0123456789"), wideSize/2)
		go func() {
			_, err := launcher.Write(sent)
			assert.NoError(t, errors.Join(err, launcher.CloseWrite()))
		}()
		echoed, err := io.ReadAll(launcher)
		assert.ErrorContains(t, err, "exit status 0")
		assert.True(t, bytes.Equal(sent, echoed), name)
		require.NoError(t, launcher.Close())
	}
}

func TestAMissingLauncher(t *testing.T) {
	_, err := Program{Name: "no-such-launcher"}.Dial()
	assert.ErrorContains(t, err, "Fix: install no-such-launcher on this machine")
}

func TestASocketIsItsOwnersOnly(t *testing.T) {
	path := testrig.Dir(t, nil) + "/new/s"
	listener, err := ListenUnix(path)
	require.NoError(t, err)
	defer listener.Close()
	info, err := os.Stat(path)
	require.NoError(t, err)
	assert.Equal(t, os.FileMode(0o600), info.Mode().Perm())
}

func TestOfServersThatRaceForAStaleSocketOneWins(t *testing.T) {
	path := testrig.Dir(t, nil) + "/s"
	stale, err := net.ListenUnix("unix", &net.UnixAddr{Name: path})
	require.NoError(t, err)
	stale.SetUnlinkOnClose(false)
	require.NoError(t, stale.Close())

	var racers sync.WaitGroup
	winners := make(chan net.Listener, 16)
	for range cap(winners) {
		racers.Go(func() {
			if listener, err := ListenUnix(path); err == nil {
				winners <- listener
			} else {
				assert.ErrorIs(t, err, ErrSocketInUse)
			}
		})
	}
	racers.Wait()
	require.Len(t, winners, 1)
	assert.NoError(t, (<-winners).Close())
}

func TestAServerLeavesItsSuccessorsSocket(t *testing.T) {
	path := testrig.Dir(t, nil) + "/s"
	first, err := ListenUnix(path)
	require.NoError(t, err)
	require.NoError(t, os.Remove(path))
	second, err := ListenUnix(path)
	require.NoError(t, err)
	defer second.Close()
	require.NoError(t, first.Close())
	assert.FileExists(t, path)
}

// lengthServer answers each message with its length, or with why it was skipped.
func lengthServer(t *testing.T) string {
	server := httptest.NewServer(WebsocketHandler("secret", func(transport rpc.Transport) {
		defer transport.Close()
		for {
			message, err := transport.ReadMessage()
			reply := strconv.Itoa(len(message))
			if errors.Is(err, rpc.ErrTooLarge) {
				reply = "too large"
			} else if err != nil {
				return
			}
			_ = transport.WriteMessages([]byte(reply))
		}
	}))
	t.Cleanup(server.Close)
	return server.URL
}

func dial(t *testing.T, url string, header http.Header) (rpc.Transport, error) {
	client, err := HTTPClient("")
	require.NoError(t, err)
	conn, err := DialWebsocket(testrig.Context(t), client, url, header)
	if err != nil {
		return nil, err
	}
	t.Cleanup(func() { _ = conn.CloseNow() })
	return Websocket(conn), nil
}

func TestAWebsocketSurvivesAnOversizedMessage(t *testing.T) {
	transport, err := dial(t, lengthServer(t), Bearer("secret"))
	require.NoError(t, err)
	large := bytes.Repeat([]byte("x"), rpc.MaxMessageSize+1)
	require.NoError(t, transport.WriteMessages(large, large[:3*maxFrame+1], large[:2]))
	for _, want := range []string{"too large", strconv.Itoa(3*maxFrame + 1), "2"} {
		reply, err := transport.ReadMessage()
		require.NoError(t, err)
		assert.Equal(t, want, string(reply))
	}
	assert.Positive(t, rpc.BytesRead(transport))
}

func TestAWebsocketServerRefusesStrangersAndBrowsers(t *testing.T) {
	url := lengthServer(t)
	browser := Bearer("secret")
	browser.Set("Origin", url)
	for want, headers := range map[string][]http.Header{"401": {nil, Bearer("secre"), Bearer("secret2")}, "403": {browser}} {
		for _, header := range headers {
			_, err := dial(t, url, header)
			assert.ErrorContains(t, err, want)
		}
	}

	response, err := http.Get(url + "/readyz")
	require.NoError(t, err)
	defer response.Body.Close()
	_, _ = io.Copy(io.Discard, response.Body)
	assert.Equal(t, http.StatusOK, response.StatusCode)
}

func TestARedirectIsNotFollowed(t *testing.T) {
	elsewhere := httptest.NewServer(http.RedirectHandler(lengthServer(t), http.StatusTemporaryRedirect))
	defer elsewhere.Close()
	_, err := dial(t, elsewhere.URL, Bearer("secret"))
	assert.ErrorContains(t, err, "307")
}

func TestAFailedDialDoesNotRepeatTheURLsSecrets(t *testing.T) {
	closed := httptest.NewServer(nil)
	closed.Close()
	_, err := dial(t, closed.URL+"/?ticket=secret", nil)
	require.ErrorContains(t, err, "Fix: ")
	assert.NotContains(t, err.Error(), "secret")
}
