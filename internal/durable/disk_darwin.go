package durable

import "errors"

const canSyncDisk = false

// SyncDisk is missing on macOS.
func SyncDisk(string) error { return errors.ErrUnsupported }
