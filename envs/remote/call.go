package remote

import (
	"context"
	"errors"
	"fmt"

	"agent-sidecar/envs"
	"agent-sidecar/internal/rpc"
)

// queryAttempts keeps a request that breaks every link from doing so for ever.
const queryAttempts = 3

// call sends a request once. A refusal is a *jsonrpc2.Error.
func call[P, R any](ctx context.Context, r *Machine, method rpc.Method[P, R], params P) (result R, err error) {
	link, err := r.await(ctx)
	if err != nil {
		return result, err
	}
	result, err = callOn(ctx, link, method, params)
	if errors.Is(err, rpc.ErrClosed) {
		err = r.outcomeUnknown(link.cause())
	}
	return result, err
}

// query is call for a request that does no harm twice: if the link breaks, it is sent again.
func query[P, R any](ctx context.Context, r *Machine, method rpc.Method[P, R], params P) (result R, err error) {
	for attempt := 1; ; attempt++ {
		link, err := r.await(ctx)
		if err != nil {
			return result, err
		}
		if result, err = callOn(ctx, link, method, params); !errors.Is(err, rpc.ErrClosed) {
			return result, err
		}
		if cause := link.cause(); attempt == queryAttempts {
			return result, r.unreachable(cause)
		}
	}
}

// supports reports whether the executor has announced a capability.
func (r *Machine) supports(ctx context.Context, capability string) (bool, error) {
	link, err := r.await(ctx)
	return err == nil && link.session.supports(capability), err
}

func (r *Machine) outcomeUnknown(cause error) error {
	return fmt.Errorf("the link to %s broke, so %w: %w", r.ID(), envs.ErrOutcomeUnknown, cause)
}
