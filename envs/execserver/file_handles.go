package execserver

import (
	"context"
	"errors"
	"io"
	"os"
	"sync"

	"go.lsp.dev/jsonrpc2"

	"agent-sidecar/envs/execproto"
	"agent-sidecar/internal/rpc"
)

const (
	maxHandles  = 128
	maxHandleID = 32
)

// A handle is an open file. Requests find it in the order in which they came,
// so a client need not await one block before it sends the next, or closes.
type handle struct {
	file  *os.File
	users sync.WaitGroup
}

func (f *files) open(_ context.Context, p execproto.OpenParams) (execproto.Handle, error) {
	access, err := f.access(p.Confined)
	if err != nil {
		return p.Handle, err
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	var file *os.File
	switch {
	case f.stopped:
		err = errClosed
	case p.ID == "" || len(p.ID) > maxHandleID:
		err = badRequest("a handle id has 1 to %d bytes", maxHandleID)
	case f.handles[p.ID] != nil:
		err = badRequest("the handle %q is open already", p.ID)
	case len(f.handles) == maxHandles:
		err = badRequest("a connection has at most %d open handles", maxHandles)
	case p.Mode == execproto.ReplaceMode:
		file, err = access.Create(p.Path)
	case p.Mode == "" || p.Mode == "read":
		file, _, err = access.Open(p.Path)
	default:
		err = badParams("mode is read or replace, not %q", p.Mode)
	}
	if err == nil {
		f.handles[p.ID] = &handle{file: file}
	}
	return p.Handle, fileError(err)
}

// use runs work on an open file, and lets later requests go ahead meanwhile.
func (f *files) use(ctx context.Context, id execproto.Handle, offset int64, length int, work func(*os.File) error) error {
	if offset < 0 || length > execproto.MaxBlock {
		return badRequest("a block has an offset from 0 and at most %d bytes", execproto.MaxBlock)
	}
	f.mu.Lock()
	h := f.handles[id.ID]
	f.mu.Unlock()
	if h == nil {
		return jsonrpc2.Errorf(execproto.CodeNotFound, "there is no open handle %q", id.ID)
	}
	h.users.Add(1)
	defer h.users.Done()
	rpc.Async(ctx)
	f.slots <- struct{}{}
	defer func() { <-f.slots }()
	return fileError(work(h.file))
}

func (f *files) readBlock(ctx context.Context, p execproto.ReadBlockParams) (block execproto.Block, err error) {
	if p.Length < 1 {
		return block, badRequest("a block has at least 1 byte")
	}
	err = f.use(ctx, p.Handle, p.Offset, p.Length, func(file *os.File) error {
		chunk := make([]byte, p.Length)
		n, err := file.ReadAt(chunk, p.Offset)
		if block = (execproto.Block{Chunk: chunk[:n], EOF: errors.Is(err, io.EOF)}); block.EOF {
			return nil
		}
		return err
	})
	return block, err
}

func (f *files) writeBlock(ctx context.Context, p execproto.WriteBlockParams) (execproto.Empty, error) {
	return execproto.Empty{}, f.use(ctx, p.Handle, p.Offset, len(p.Chunk), func(file *os.File) error {
		_, err := file.WriteAt(p.Chunk, p.Offset)
		return err
	})
}

func (f *files) close(ctx context.Context, id execproto.Handle) (execproto.Empty, error) {
	f.mu.Lock()
	h := f.handles[id.ID]
	delete(f.handles, id.ID)
	f.mu.Unlock()
	if h == nil {
		return execproto.Empty{}, nil
	}
	rpc.Async(ctx)
	h.users.Wait()
	return execproto.Empty{}, fileError(h.file.Close())
}
