package listeners

import (
	"net"
	"os"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestACommandOffersEightPortsAtMost(t *testing.T) {
	var open []uint16
	for count := 1; count <= 9; count++ {
		listener, err := net.Listen("tcp4", "127.0.0.1:0")
		require.NoError(t, err)
		t.Cleanup(func() { _ = listener.Close() })
		if open = append(open, listener.Addr().(*net.TCPAddr).AddrPort().Port()); count < 8 {
			continue
		}
		synctest.Test(t, func(t *testing.T) {
			gone := make(chan struct{})
			defer time.AfterFunc(10*time.Second, func() { close(gone) }).Stop()
			var offered []uint16
			Watch(func() []int { return []int{os.Getpid()} }, gone, func(port uint16) { offered = append(offered, port) })
			assert.Len(t, offered, 8, "of %d", count)
			assert.Subset(t, open, offered)
		})
	}
}
