package session

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"slices"
	"strings"

	"agent-sidecar/internal/thread"
	"agent-sidecar/session/model"
	"agent-sidecar/session/tool"
)

//go:embed prompts/search.md
var searchPrompt string

// maxSources bounds the pages that are listed after a search's answer.
const maxSources = 20

// webTools returns those that the turn can use. An editor's tool of the same name takes their place.
func (t *turnContext) webTools() (tools []*tool.Tool) {
	if t.Config.WebFetch && t.session.orchestrator.CanFetch(&t.Turn) {
		tools = append(tools, tool.WebFetch())
	}
	if mode := t.Config.WebSearch; mode != model.NoSearch {
		if err := t.Catalog.CheckSearch(t.Settings.Provider, mode); err != nil {
			t.session.warn(fmt.Sprintf("The model cannot search the web: %v.", err))
		} else {
			tools = append(tools, tool.WebSearch())
		}
	}
	return slices.DeleteFunc(tools, func(ours *tool.Tool) bool {
		return slices.ContainsFunc(t.Settings.DynamicTools, func(d thread.DynamicTool) bool { return d.Name == ours.Name })
	})
}

// searchWeb makes a request of its own, whose only tool is the provider's search. So a search
// passes the gate like any call, and leaves nothing in the history that only one provider can read.
func (t *turnContext) searchWeb(ctx context.Context, query string) (string, error) {
	reply, err := t.client.Stream(ctx, model.Request{
		Model: t.modelInfo, Instructions: searchPrompt, Search: t.Config.WebSearch, TraceID: t.traceID,
		History: []*model.Entry{{Kind: model.User, Text: query}},
	}, func(model.Event) {})
	t.account(0, reply.Usage) // its time is the tool's
	if err != nil {
		return "", err
	} else if !reply.Searched {
		return "", errors.New("the provider answered without a search, so it may have none for this model")
	}
	var found strings.Builder
	found.WriteString(answerIn(reply.Entries))
	for i, source := range reply.Sources[:min(len(reply.Sources), maxSources)] {
		if i == 0 {
			found.WriteString("\n\nSources:")
		}
		fmt.Fprintf(&found, "\n- %s", strings.TrimSpace(source.Title+" "+source.URL))
	}
	return strings.TrimSpace(found.String()), nil
}
