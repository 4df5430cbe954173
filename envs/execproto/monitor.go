package execproto

import (
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"agent-sidecar/internal/rpc"
)

const (
	// MissedBeats is how many silent heartbeat intervals make a link count as dead.
	MissedBeats = 4

	// lastWords is how long a failed write waits for the reader to learn why.
	lastWords = time.Second
)

// A Monitor is a Transport that notices a silent peer and remembers why it broke.
type Monitor struct {
	rpc.Transport
	// steps counts the starts and the ends of reads, so it is odd while one waits.
	steps atomic.Int64

	closing  sync.Once
	breaking sync.Once
	broken   chan struct{}
	cause    error // set before broken is closed
}

// NewMonitor takes over t.
func NewMonitor(t rpc.Transport) *Monitor {
	return &Monitor{Transport: t, broken: make(chan struct{})}
}

// ReadMessage returns the next message.
func (m *Monitor) ReadMessage() ([]byte, error) {
	m.steps.Add(1)
	message, err := m.Transport.ReadMessage()
	m.steps.Add(1)
	if err != nil && !errors.As(err, new(*rpc.BadMessage)) {
		m.note(err)
	}
	return message, err
}

// WriteMessages sends the messages. When a launcher has died, the writer only
// sees a broken pipe, while the reader gets its stderr.
func (m *Monitor) WriteMessages(messages ...[]byte) error {
	err := m.Transport.WriteMessages(messages...)
	if err != nil {
		select {
		case <-m.broken:
		case <-time.After(lastWords):
			m.note(err)
		}
	}
	return err
}

// Close closes the transport.
func (m *Monitor) Close() error {
	m.Break(rpc.ErrClosed)
	return nil
}

// Break closes the transport at once, whatever is queued, unless that has been done.
func (m *Monitor) Break(cause error) {
	m.note(cause)
	m.closing.Do(func() { _ = m.Transport.Close() })
}

func (m *Monitor) note(cause error) {
	m.breaking.Do(func() {
		m.cause = cause
		close(m.broken)
	})
}

// Broken is closed once the transport has failed or been closed.
func (m *Monitor) Broken() <-chan struct{} { return m.broken }

// Cause waits for Broken, and returns the first reason.
func (m *Monitor) Cause() error {
	<-m.broken
	return m.cause
}

// Progress grows whenever the peer is heard, if only with part of a large message.
func (m *Monitor) Progress() int64 { return m.steps.Load() + rpc.BytesRead(m.Transport) }

// Watch calls beat at every interval until the transport breaks. It breaks it
// when MissedBeats intervals have passed in silence, not counting those that
// beat excuses. Time in which this process was suspended does not count either.
func (m *Monitor) Watch(interval time.Duration, beat func() (excused bool)) {
	ticker := time.NewTicker(interval)
	defer ticker.Stop()
	for missed, last := 0, int64(0); missed < MissedBeats; {
		select {
		case <-m.broken:
			return
		case <-ticker.C:
		}
		progress := m.Progress()
		if waiting := m.steps.Load()%2 == 1; beat() || !waiting || progress != last {
			missed, last = 0, progress
		} else {
			missed++
		}
	}
	m.Break(fmt.Errorf("nothing was heard for %v", MissedBeats*interval))
}
