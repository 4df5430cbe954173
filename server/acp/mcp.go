package acp

import (
	"context"
	"strings"

	sdk "github.com/coder/acp-go-sdk"

	"agent-sidecar/internal/rpc"
)

// mcp lists the MCP servers, or signs in to one and waits for that.
func (v *view) mcp(ctx context.Context, name string) (sdk.PromptResponse, error) {
	ended := sdk.PromptResponse{StopReason: sdk.StopReasonEndTurn}
	if name == "" {
		v.listServers()
		return ended, nil
	}
	waiting, cancel := context.WithCancel(ctx)
	defer cancel()
	v.cancelSignIn.Store(&cancel)
	rpc.Async(ctx)
	page, err := v.session.StartSignIn(name)
	if err != nil {
		return ended, err
	}
	v.remark("Sign in at <" + strings.NewReplacer("<", "%3C", ">", "%3E", " ", "%20").Replace(page) + ">.")
	server, err := v.session.AwaitSignIn(waiting, name)
	if waiting.Err() != nil {
		return sdk.PromptResponse{StopReason: sdk.StopReasonCancelled}, nil
	} else if err == nil {
		v.remark("Signed in.\n" + fenced("", server.Describe()))
	}
	return ended, err
}

func (v *view) listServers() {
	var lines []string
	for _, server := range v.session.MCPServers() {
		lines = append(lines, server.Describe())
	}
	if len(lines) == 0 {
		v.remark("There are no MCP servers.")
	} else {
		v.remark(fenced("", strings.Join(lines, "\n")) + "\nTo sign in to one, send `/mcp NAME`.")
	}
}
