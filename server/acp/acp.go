// Package acp speaks the Agent Client Protocol, version 1. Like package server
// it only translates: every decision is package session's.
//
// The messages are the Go SDK's types, carried by package rpc. The SDK's own
// connection leaves bad input unanswered and ends at a line of 10 MiB.
package acp

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"log/slog"
	"sync"

	sdk "github.com/coder/acp-go-sdk"
	"go.lsp.dev/jsonrpc2"

	"agent-sidecar/internal/rpc"
	"agent-sidecar/internal/thread"
	"agent-sidecar/internal/version"
	"agent-sidecar/session"
	"agent-sidecar/session/config"
	"agent-sidecar/session/feed"
)

// codeNotFound is ACP's "resource not found".
const codeNotFound = -32002

// An agent serves one client.
type agent struct {
	conn *rpc.Conn
	host *session.Host
	log  *slog.Logger
	// hostEvents are those that belong to no thread.
	hostEvents *feed.Subscription

	// initialize sets these once, before any other request is admitted.
	initialized bool
	client      sdk.ClientCapabilities

	mu       sync.Mutex       // guards the rest
	views    map[string]*view // by thread
	warnings []string         // that no thread has shown yet
}

// Serve talks to one client until its input or ctx ends. When it returns, all local work has ended.
func Serve(ctx context.Context, in io.ReadCloser, out io.WriteCloser, log *slog.Logger) error {
	dirs, err := config.FindDirs()
	if err != nil {
		return err
	}
	a := &agent{log: log, views: map[string]*view{}}
	a.conn = rpc.NewConn(rpc.Lines(in, out), rpc.Options{Dialect: rpc.ACP, MapError: wireError, Log: log})
	a.host = session.NewHost(dirs, log)
	a.hostEvents = a.host.Watch(a.notify)
	a.conn.Start(a.routes())

	stop := context.AfterFunc(ctx, func() { _ = a.conn.Close() })
	defer stop()
	defer a.host.Close()
	return a.conn.Wait()
}

func (a *agent) routes() *rpc.Routes {
	r := &rpc.Routes{Admit: a.admit}
	handle(r, sdk.AgentMethodInitialize, a.initialize)
	handle(r, sdk.AgentMethodSessionNew, a.newSession)
	handle(r, sdk.AgentMethodSessionLoad, a.loadSession)
	handle(r, sdk.AgentMethodSessionResume, a.resumeSession)
	handle(r, sdk.AgentMethodSessionList, a.listSessions)
	handle(r, sdk.AgentMethodSessionClose, a.closeSession)
	handle(r, sdk.AgentMethodSessionPrompt, a.prompt)
	handle(r, sdk.AgentMethodSessionCancel, a.cancel)
	handle(r, sdk.AgentMethodSessionSetMode, a.setMode)
	handle(r, sdk.AgentMethodSessionSetConfigOption, a.setConfigOption)
	return r
}

// handle is rpc.Handle for the SDK's types, which are written for encoding/json.
func handle[P, R any](r *rpc.Routes, method string, handler func(context.Context, P) (R, error)) {
	r.Raw(method, func(ctx context.Context, raw []byte) (any, error) {
		var params P
		if len(raw) == 0 {
			raw = []byte("{}")
		}
		if err := json.Unmarshal(raw, &params); err != nil {
			return nil, thread.Errorf(thread.BadRequest, "invalid params for %s: %w", method, err)
		}
		result, err := handler(ctx, params)
		if err != nil {
			return nil, err
		}
		data, err := json.Marshal(result)
		return jsonrpc2.RawMessage(data), err
	})
}

// call is rpc.Call for the SDK's types.
func call[R any](ctx context.Context, conn *rpc.Conn, method string, params any) (result R, err error) {
	data, err := json.Marshal(params)
	if err != nil {
		return result, err
	}
	raw, err := rpc.Call(ctx, conn, rpc.Method[jsonrpc2.RawMessage, jsonrpc2.RawMessage](method), data)
	if err != nil {
		return result, err
	}
	err = json.Unmarshal(raw, &result)
	return result, err
}

func wireError(err error) *jsonrpc2.Error {
	refusal, ok := errors.AsType[*thread.Error](err)
	switch {
	case !ok:
		return nil
	case refusal.Kind == thread.BadRequest:
		return jsonrpc2.NewError(jsonrpc2.InvalidParams, err.Error())
	case refusal.Kind == thread.NotFound:
		return jsonrpc2.NewError(codeNotFound, err.Error())
	}
	return jsonrpc2.NewError(jsonrpc2.InvalidRequest, err.Error())
}

func (a *agent) admit(method string) error {
	if a.initialized == (method == sdk.AgentMethodInitialize) {
		return jsonrpc2.NewError(jsonrpc2.InvalidRequest, "initialize must come first, and only once")
	}
	return nil
}

// initialize reads no file and opens no connection.
func (a *agent) initialize(_ context.Context, p sdk.InitializeRequest) (sdk.InitializeResponse, error) {
	a.initialized, a.client = true, p.ClientCapabilities
	return sdk.InitializeResponse{
		ProtocolVersion: sdk.ProtocolVersionNumber,
		AgentInfo:       &sdk.Implementation{Name: "agent-sidecar", Version: version.Version},
		AuthMethods:     []sdk.AuthMethod{},
		AgentCapabilities: sdk.AgentCapabilities{
			LoadSession:        true,
			PromptCapabilities: sdk.PromptCapabilities{EmbeddedContext: true, Image: true},
			McpCapabilities:    sdk.McpCapabilities{Http: true},
			SessionCapabilities: sdk.SessionCapabilities{
				List:   &sdk.SessionListCapabilities{},
				Resume: &sdk.SessionResumeCapabilities{},
				Close:  &sdk.SessionCloseCapabilities{},

				AdditionalDirectories: &sdk.SessionAdditionalDirectoriesCapabilities{},
			},
		},
	}, nil
}
