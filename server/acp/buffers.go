package acp

import (
	"context"

	sdk "github.com/coder/acp-go-sdk"

	"agent-sidecar/internal/machine"
	"agent-sidecar/server/buffer"
)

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
