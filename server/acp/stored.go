package acp

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	sdk "github.com/coder/acp-go-sdk"

	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/rpc"
	"agent-sidecar/internal/thread"
)

// maxReplayed is how many turns session/load shows. The model's history is whole regardless.
const maxReplayed = 200

func (a *agent) listSessions(ctx context.Context, p sdk.ListSessionsRequest) (response sdk.ListSessionsResponse, err error) {
	rpc.Async(ctx)
	var workspace machine.Path
	if p.Cwd != nil {
		if workspace, err = machine.ParsePath(*p.Cwd); err != nil {
			return response, thread.Errorf(thread.BadRequest, "cwd: %w", err)
		}
	}
	threads, err := a.host.Threads(workspace, 0)
	response.Sessions = []sdk.SessionInfo{}
	for _, t := range threads {
		response.Sessions = append(response.Sessions, sdk.SessionInfo{
			SessionId: sdk.SessionId(t.ThreadID), Cwd: string(t.Cwd), Title: &t.Title, UpdatedAt: new(t.UpdatedAt.Format(time.RFC3339)),
		})
	}
	return response, err
}

func (a *agent) resumeSession(ctx context.Context, p sdk.ResumeSessionRequest) (sdk.ResumeSessionResponse, error) {
	v, err := a.reopen(ctx, p.SessionId, p.Cwd, p.AdditionalDirectories, p.McpServers)
	if err != nil {
		return sdk.ResumeSessionResponse{}, err
	}
	return sdk.ResumeSessionResponse{Modes: v.modes(), ConfigOptions: v.options()}, nil
}

// loadSession is resumeSession, and shows the conversation so far before it answers.
func (a *agent) loadSession(ctx context.Context, p sdk.LoadSessionRequest) (response sdk.LoadSessionResponse, err error) {
	v, err := a.reopen(ctx, p.SessionId, p.Cwd, p.AdditionalDirectories, p.McpServers)
	if err != nil {
		return response, err
	}
	page, err := a.host.Read(string(v.id), "", maxReplayed)
	if err != nil {
		return response, err
	}
	if page.More {
		v.remark("(Earlier turns are not shown.)")
	}
	for _, turn := range page.Turns {
		for _, item := range turn.Items {
			if item.Status != thread.Discarded {
				v.showWhole(item)
			}
		}
	}
	return sdk.LoadSessionResponse{Modes: v.modes(), ConfigOptions: v.options()}, nil
}

func (a *agent) reopen(ctx context.Context, id sdk.SessionId, cwd string, directories []string, servers []sdk.McpServer) (*view, error) {
	if a.host.IsClosing(string(id)) {
		rpc.Async(ctx)
	}
	open, err := a.host.Resume(string(id))
	if err != nil {
		return nil, err
	}
	state := open.State()
	if state.ThreadID != string(id) { // people may abbreviate an id, but updates must bear the client's own
		if _, err := a.view(sdk.SessionId(state.ThreadID)); err != nil {
			open.Close()
		}
		return nil, thread.Errorf(thread.NotFound, "there is no session with the id %q", id)
	}
	if i := slices.IndexFunc(state.Settings.Environments, func(s thread.Selection) bool { return s.EnvironmentID == thread.LocalID }); i >= 0 {
		if own := state.Settings.Environments[i].Cwd; own != machine.Path("/").Resolve(cwd) {
			a.warnLater(fmt.Sprintf("this thread works in %s, not in %s", own, cwd))
		}
	}
	roots, err := withLocalRoots(state.Settings.ExtraRoots, directories)
	if err == nil && !slices.Equal(roots, state.Settings.ExtraRoots) {
		err = open.Update(thread.Update{ExtraRoots: &roots})
	}
	err = errors.Join(err, a.addServers(open, servers))
	return a.attach(ctx, open), err
}
