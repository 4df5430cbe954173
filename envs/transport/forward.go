package transport

import (
	"errors"
	"sync"

	"agent-sidecar/internal/rpc"
)

// Forward passes messages both ways, unread, until either side ends. It then closes both.
// It returns an error only if what ended it was a message that could not be passed on.
func Forward(a, b rpc.Transport) error {
	closeBoth := sync.OnceFunc(func() {
		_ = a.Close()
		_ = b.Close()
	})
	pump := func(from, to rpc.Transport) error {
		defer closeBoth()
		for {
			message, err := from.ReadMessage()
			if bad, ok := errors.AsType[*rpc.BadMessage](err); ok {
				return bad.Cause
			}
			if err != nil || to.WriteMessages(message) != nil {
				return nil
			}
		}
	}
	other := make(chan error)
	go func() { other <- pump(a, b) }()
	return errors.Join(pump(b, a), <-other)
}
