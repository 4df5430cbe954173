package mcp

import (
	"context"
	"reflect"

	"agent-sidecar/envs"
	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/sandbox"
)

// A Confinement is the sandbox of a server that runs a repository's code.
type Confinement struct {
	Profile sandbox.Profile
	// Dial decides whether it may reach a host.
	Dial func(context.Context, machine.Dial) bool
}

func (c *Confinement) profile() sandbox.Profile {
	if c == nil {
		return sandbox.Unconfined()
	}
	return c.Profile
}

func (c *Confinement) equal(other *Confinement) bool {
	return reflect.DeepEqual(c.profile(), other.profile())
}

func (c *Confinement) answer(ctx context.Context, process envs.Process, dial machine.Dial) {
	_ = process.AnswerDial(ctx, dial.ID, c.Dial(ctx, dial)) // the server may have gone
}
