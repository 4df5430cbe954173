package hostfs

import (
	"errors"

	"agent-sidecar/internal/machine"
)

// CanWatch says whether NewWatcher works on this system.
const CanWatch = false

// A Watcher cannot be had on macOS.
type Watcher struct{}

// NewWatcher fails.
func NewWatcher() (*Watcher, error) { return nil, errors.ErrUnsupported }

// Add fails.
func (*Watcher) Add([]machine.Path) error { return errors.ErrUnsupported }

// Wait fails.
func (*Watcher) Wait() error { return errors.ErrUnsupported }

// Close does nothing.
func (*Watcher) Close() error { return nil }
