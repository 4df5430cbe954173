package server

import (
	"context"
	"errors"
	"os"
	"slices"

	"go.lsp.dev/jsonrpc2"
	"go.lsp.dev/protocol"

	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/rpc"
	"agent-sidecar/internal/thread"
	"agent-sidecar/internal/version"
	"agent-sidecar/internal/wire"
	"agent-sidecar/server/share"
)

type phase int

const (
	uninitialized phase = iota
	serving
	shutDown
)

// admit refuses a method that does not belong in this phase.
func (s *server) admit(method string) error {
	switch {
	case method == protocol.MethodExit, method == string(share.Describe):
		return nil
	case s.phase == uninitialized && method != protocol.MethodInitialize:
		return jsonrpc2.NewError(jsonrpc2.Code(protocol.ErrorCodesServerNotInitialized), "send initialize first")
	case s.phase == serving && method == protocol.MethodInitialize:
		return jsonrpc2.NewError(jsonrpc2.InvalidRequest, "initialize may be sent only once")
	case s.phase == shutDown && method != protocol.MethodShutdown: // Neovim may repeat it
		return jsonrpc2.NewError(jsonrpc2.InvalidRequest, "the sidecar has been shut down")
	}
	return nil
}

// initializeParams is what the sidecar uses of LSP's. The library's own type would
// respell a URI whose path is not UTF-8, so that it named another folder.
type initializeParams struct {
	RootURI          string `json:"rootUri"` // older clients send nothing else
	WorkspaceFolders []struct {
		URI string `json:"uri"`
	} `json:"workspaceFolders"`
	Capabilities          protocol.ClientCapabilities `json:"capabilities"`
	InitializationOptions protocol.LSPAny             `json:"initializationOptions"`
}

// initialize reads no file and opens no connection.
func (s *server) initialize(ctx context.Context, params initializeParams) (*protocol.InitializeResult, error) {
	var err error
	if s.workspace, err = workspaceOf(params); err != nil {
		return nil, thread.Errorf(thread.BadRequest, "the workspace folder: %w", err)
	}
	if err := rpc.Decode(params.InitializationOptions, &s.options); err != nil {
		return nil, thread.Errorf(thread.BadRequest, "initializationOptions: %w", err)
	}
	s.encoding = protocol.PositionEncodingKindUTF16
	if general := params.Capabilities.General; general != nil && slices.Contains(general.PositionEncodings, protocol.PositionEncodingKindUTF8) {
		s.encoding = protocol.PositionEncodingKindUTF8
	}
	extension, err := protocol.Marshal(wire.ServerExtension{AgentProtocol: wire.Version, ConfigDir: machine.Path(s.dirs.Config), Choices: thread.SettingChoices()})
	if err != nil {
		return nil, err
	}
	s.editor.buffers = s.newBuffers()
	s.editor.diagnoses, s.editor.questions = s.options.Diagnostics, s.options.Questions
	s.host.AddWorkspace(s.workspace)
	s.phase = serving
	if (s.options.Share || s.options.StayBehind) && !s.isGuest() {
		s.startSharing(ctx, params)
	}
	return &protocol.InitializeResult{
		ServerInfo: protocol.ServerInfo{Name: "agent-sidecar", Version: protocol.NewOptional(version.Version)},
		Capabilities: protocol.ServerCapabilities{
			PositionEncoding: s.encoding,
			TextDocumentSync: &protocol.TextDocumentSyncOptions{
				OpenClose: new(true), Change: new(protocol.TextDocumentSyncKindIncremental), Save: &protocol.SaveOptions{},
				WillSaveWaitUntil: new(true),
			},
			Experimental: extension,
		},
	}, nil
}

// workspaceOf returns the first workspace folder, or else where the editor started us.
func workspaceOf(params initializeParams) (machine.Path, error) {
	if len(params.WorkspaceFolders) > 0 {
		return machine.ParseURI(params.WorkspaceFolders[0].URI)
	}
	if params.RootURI != "" {
		return machine.ParseURI(params.RootURI)
	}
	dir, err := os.Getwd()
	return machine.Path(dir), err
}

// initialized starts connecting, so that machines are ready before the first prompt.
func (s *server) initialized(context.Context, wire.Empty) error {
	if s.options.ConnectLate {
		return nil
	}
	return s.host.Connect(s.workspace) // the editor hears of an error when it starts a thread
}

func (s *server) shutdown(ctx context.Context, _ wire.Empty) (any, error) {
	s.phase = shutDown
	if s.editor.leaving.Store(true); s.isGuest() {
		return nil, nil
	}
	s.board.HangUp()
	if rpc.Async(ctx); s.staysBehind() {
		return wire.Farewell{StaysBehind: true}, nil
	}
	s.mayStay.Store(false)
	s.attached.expectEnd()
	s.host.Close()
	s.hostEvents.Flush(ctx)
	for _, a := range s.attached.all() {
		awaitLastEvent(ctx, a)
	}
	return nil, nil
}

func (s *server) exit(context.Context, wire.Empty) error {
	var err error
	if s.phase != shutDown {
		err = errors.New("the editor sent exit without shutdown")
	}
	select {
	case s.exited <- err:
	default:
	}
	return nil
}
