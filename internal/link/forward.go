package link

import (
	"sync"

	"agent-sidecar/internal/rpc"
)

// Forward passes messages both ways, unread, until either side ends. It then closes both.
func Forward(a, b rpc.Transport) {
	closeBoth := sync.OnceFunc(func() {
		_ = a.Close()
		_ = b.Close()
	})
	pump := func(from, to rpc.Transport) {
		defer closeBoth()
		for {
			message, err := from.ReadMessage()
			if err != nil || to.WriteMessages(message) != nil {
				return
			}
		}
	}
	var other sync.WaitGroup
	other.Go(func() { pump(a, b) })
	pump(b, a)
	other.Wait()
}
