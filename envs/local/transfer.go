package local

import (
	"context"

	"agent-sidecar/envs"
	"agent-sidecar/envs/local/guard"
	"agent-sidecar/envs/local/tree"
	"agent-sidecar/envs/transfer"
	"agent-sidecar/internal/sandbox"
)

func (l *Machine) listFiles(_ context.Context, stream envs.Stream, params transfer.ListParams, profile sandbox.Profile) error {
	var chosen func() ([]transfer.Name, error)
	if params.Chosen {
		chosen = func() ([]transfer.Name, error) { return transfer.ReadValue[[]transfer.Name](stream) }
	}
	listing, err := l.files.Access(profile, true).List(params.Path, chosen)
	if err != nil {
		return err
	}
	return transfer.WriteValue(stream, listing)
}

func (l *Machine) sendFiles(_ context.Context, stream envs.Stream, params transfer.SendParams, profile sandbox.Profile) error {
	entries, err := transfer.ReadValue[[]transfer.Entry](stream)
	if err != nil {
		return err
	}
	return l.files.Access(profile, true).Send(stream, params.Root, entries, params.Offset)
}

func (l *Machine) receiveFiles(ctx context.Context, stream envs.Stream, params transfer.ReceiveParams, profile sandbox.Profile) error {
	entries, err := transfer.ReadValue[[]transfer.Entry](stream)
	if err != nil {
		return err
	}
	reception, err := l.files.Access(profile, true).Receive(params.Root, entries, params.Resume)
	if err != nil {
		return err
	}
	if params.Resume {
		err = transfer.WriteValue(stream, reception.Offset)
	}
	if err == nil {
		err = reception.Fill(stream)
	}
	if err == nil && params.Watch != nil {
		// The index does not look into the staging folder, so only the renames need watching.
		var watch *tree.Command
		if watch, err = l.index.Begin(ctx, *params.Watch, profile); err == nil {
			defer tree.ExpectStaged(reception.Written)()
			defer watch.End()
		}
	}
	if ctx.Err() != nil {
		return context.Cause(ctx) // what has arrived stays for the next attempt
	}
	defer reception.Discard()
	if err != nil {
		return err
	}
	return guard.Exempt(reception.Written, func() error { return reception.Commit(params.Shelf) })
}

func (l *Machine) settleCopy(_ context.Context, stream envs.Stream, params transfer.SettleParams, profile sandbox.Profile) error {
	names, err := transfer.ReadValue[[]transfer.Name](stream)
	if err != nil {
		return err
	}
	swaps, err := l.files.Access(profile, true).Settle(params.Shelf, params.Root, names)
	if err != nil {
		return err
	}
	return transfer.WriteValue(stream, swaps)
}
