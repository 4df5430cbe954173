package durable

import "errors"

const canSyncDisk = false

func syncDisk(string) error { return errors.ErrUnsupported }
