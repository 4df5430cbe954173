package web

import (
	"bufio"
	"context"
	"io"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// A slowReply pauses between its two parts.
type slowReply struct {
	first string
	pause time.Duration
	rest  string
}

// fetchSlowly needs a fake clock. Each request gets the next reply, through a pipe.
func fetchSlowly(t *testing.T, replies ...slowReply) (Page, error) {
	client := NewClient()
	client.Proxy = func(*http.Request) (*url.URL, error) { return nil, nil }
	client.Lookup = func(context.Context, string, string) ([]netip.Addr, error) {
		return []netip.Addr{netip.IPv6Loopback()}, nil
	}
	client.Dial = func(context.Context, string, string) (net.Conn, error) {
		near, far := net.Pipe()
		reply := replies[0]
		replies = replies[1:]
		go func() {
			defer far.Close()
			_, _ = http.ReadRequest(bufio.NewReader(far))
			_, _ = io.WriteString(far, reply.first)
			select {
			case <-time.After(reply.pause):
				_, _ = io.WriteString(far, reply.rest)
			case <-t.Context().Done():
			}
		}()
		return near, nil
	}
	address, err := Parse("http://localhost/")
	require.NoError(t, err)
	return client.Fetch(t.Context(), address, Leave{Reach: AsACommand, Follow: func(context.Context, Address) error { return nil }})
}

func TestEachRequestHasThirtySeconds(t *testing.T) {
	const (
		inTime, late = 30*time.Second - time.Millisecond, 30*time.Second + time.Millisecond
		head         = "HTTP/1.1 200 OK\r\nContent-Length: 5\r\n\r\n"
		moved        = "HTTP/1.1 302 Found\r\nLocation: /next\r\nContent-Length: 0\r\n\r\n"
	)
	synctest.Test(t, func(t *testing.T) {
		page, err := fetchSlowly(t, slowReply{"", inTime, moved}, slowReply{head + "wo", inTime, "rds"})
		require.NoError(t, err)
		assert.Equal(t, "words", page.Text)

		for _, reply := range []slowReply{{"", late, head + "words"}, {head + "wo", late, "rds"}} {
			_, err := fetchSlowly(t, reply)
			assert.EqualError(t, err, "the page took longer than the limit of 30s", "after %q", reply.first)
		}
	})
}
