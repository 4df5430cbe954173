package acp

import (
	"context"

	sdk "github.com/coder/acp-go-sdk"

	"agent-sidecar/envs"
	"agent-sidecar/internal/machine"
	"agent-sidecar/server/buffer"
)

// OverlayBuffers lets a session see the client's unsaved text, where the client offers it.
func (a *agent) OverlayBuffers(threadID string, disk envs.ExecutorFileSystem) envs.ExecutorFileSystem {
	if v, err := a.view(sdk.SessionId(threadID)); err == nil && a.client.Fs.ReadTextFile {
		return v.buffers.Over(disk)
	}
	return disk
}

func (a *agent) buffersOf(id sdk.SessionId) *buffer.Pulled {
	buffers := &buffer.Pulled{Fetch: func(ctx context.Context, path machine.Path) (string, error) {
		response, err := call[sdk.ReadTextFileResponse](ctx, a.conn, sdk.ClientMethodFsReadTextFile,
			sdk.ReadTextFileRequest{SessionId: id, Path: string(path)})
		return response.Content, err
	}}
	if a.client.Fs.WriteTextFile {
		buffers.Replace = func(ctx context.Context, path machine.Path, text string) error {
			_, err := call[any](ctx, a.conn, sdk.ClientMethodFsWriteTextFile, sdk.WriteTextFileRequest{SessionId: id, Path: string(path), Content: text})
			return err
		}
	}
	return buffers
}
