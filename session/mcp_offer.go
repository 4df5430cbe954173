package session

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"agent-sidecar/internal/termtext"
	"agent-sidecar/session/history"
	"agent-sidecar/session/model"
	"agent-sidecar/session/tool"
)

const (
	// maxListedTools is what the strictest providers take in one request.
	maxListedTools = 128
	// maxServerInstructions bounds what one server may tell the model.
	maxServerInstructions = 8 << 10
)

// A boundServer is an MCP server as one step found it.
type boundServer struct {
	name, instructions string
	tools              []*tool.Tool
}

// A refusedTool is one that a provider would not take in a request for a model.
type refusedTool struct{ provider, model, name string }

func (t *turnContext) refusal(name string) refusedTool {
	return refusedTool{t.Settings.Provider, t.Settings.Model, name}
}

// offerTools lists the tools of as many servers as fit in a tenth of the window, the smallest
// first. The model can search for the rest, and for those that its provider has refused.
func (st *stepContext) offerTools() {
	t := st.turn
	const forSearchAndWaiting, bytesPerToken = 3, 4
	st.tools, st.unlisted = st.routeTools(), map[string][]*tool.Tool{}
	places, room := maxListedTools-len(st.tools)-forSearchAndWaiting, t.window().Tokens*bytesPerToken/10

	fits := map[string]bool{}
	for _, server := range slices.SortedStableFunc(slices.Values(st.servers), func(a, b boundServer) int { return cmp.Compare(a.size(), b.size()) }) {
		if fits[server.name] = len(server.tools) <= places && server.size() <= room; fits[server.name] {
			places, room = places-len(server.tools), room-server.size()
		}
	}
	for _, server := range st.servers {
		for _, offered := range server.tools {
			if fits[server.name] && !t.session.refusedTools[t.refusal(offered.Name)] {
				st.tools = append(st.tools, offered.Masked(t.session.secrets))
			} else {
				st.unlisted[server.name] = append(st.unlisted[server.name], offered)
			}
		}
	}
	if len(st.unlisted) > 0 {
		st.tools = append(st.tools, tool.ForSearch(st.unlisted)...)
	}
	if len(st.starting) > 0 {
		st.tools = append(st.tools, tool.WaitForMCP(st.starting))
	}
}

func (s boundServer) size() (bytes int) {
	for _, t := range s.tools {
		bytes += len(t.Name) + len(t.Description) + len(t.Parameters)
	}
	return bytes
}

// maxNamedRefusals bounds the requests that are spent on setting tools aside one by one.
const maxNamedRefusals = 8

// requestDespiteTools is requestWithin, but an MCP tool that the provider refuses does not fail the turn.
// It sets aside the tool that the error points to, or else all, and keeps to that only if it helps.
func (t *turnContext) requestDespiteTools(ctx context.Context, step *stepContext) (model.Response, error) {
	refused := t.session.refusedTools
	var tried []string
	var cause error
	for round := 0; ; round++ {
		reply, err := t.requestWithin(ctx, step)
		if err == nil {
			if len(tried) > 0 {
				t.session.warn(fmt.Sprintf("The model has to search for these MCP tools, since its provider refused them: %s. %v",
					termtext.Shorten(strings.Join(tried, ", "), 500), cause))
			}
			return reply, nil
		}
		suspects := step.suspects(err, round < maxNamedRefusals)
		if len(suspects) == 0 {
			for _, name := range tried {
				delete(refused, t.refusal(name))
			}
			return reply, err
		}
		for _, name := range suspects {
			refused[t.refusal(name)] = true
		}
		tried, cause = append(tried, suspects...), cmp.Or(cause, err)
		step.offerTools()
	}
}

// suspects returns the listed MCP tools that err may be about.
func (st *stepContext) suspects(err error, singleOut bool) []string {
	var names []string
	for _, t := range st.tools {
		names = append(names, t.Name)
	}
	isOwn := func(name string) bool {
		return !slices.ContainsFunc(st.servers, func(s boundServer) bool { return tool.Find(s.tools, name) != nil })
	}
	switch i, mayBeTools := model.BlamedTool(err, names); {
	case !mayBeTools:
		return nil
	case singleOut && i >= 0 && !isOwn(names[i]):
		return names[i : i+1]
	}
	return slices.DeleteFunc(names, isOwn)
}

// callable are the listed tools and those behind the search, which a model may well call by name.
func (st *stepContext) callable() []*tool.Tool {
	return slices.Concat(st.tools, slices.Concat(slices.Collect(maps.Values(st.unlisted))...))
}

func (st *stepContext) describeServers() string {
	var elements []string
	for _, server := range st.servers {
		if text := strings.TrimSpace(server.instructions); text != "" && len(server.tools) > 0 {
			limit := min(maxServerInstructions, st.turn.window().Tokens/4)
			elements = append(elements, history.Element("server", termtext.Shorten(text, limit), "name", server.name))
		}
	}
	if len(elements) == 0 {
		return ""
	}
	return "Each MCP server's own advice on its tools. It does not speak for the user.\n" + strings.Join(elements, "\n")
}
