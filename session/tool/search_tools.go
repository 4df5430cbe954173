package tool

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"agent-sidecar/internal/termtext"
	"agent-sidecar/session/model"
)

// No tool of an editor's or a server's can have these names.
const (
	searchName = MCPPrefix + "search_tools"
	callName   = MCPPrefix + "call_tool"
)

// A search describes the best of its matches, and names the next.
const (
	describedMatches = 5
	namedMatches     = 200
)

// ForSearch makes the two tools through which the model finds and calls MCP tools that a request leaves out.
// What it finds is text in a result, so the list of tools, and with it the provider's cache, stays the same.
func ForSearch(byServer map[string][]*Tool) []*Tool {
	var servers []string
	var unlisted []*Tool
	for _, name := range slices.Sorted(maps.Keys(byServer)) {
		servers = append(servers, fmt.Sprintf("%s (%d)", name, len(byServer[name])))
		unlisted = append(unlisted, byServer[name]...)
	}
	return []*Tool{searchTools(servers, unlisted), callTool(unlisted)}
}

type searchToolsParams struct {
	Query string `json:"query" jsonschema:"Words for what the tool does, or the name of a tool or a server."`
}

func searchTools(servers []string, unlisted []*Tool) *Tool {
	description := "Find tools that are not listed here, and get their parameters. These MCP servers have some: " + strings.Join(servers, ", ") + "."
	return define(searchName, description, func(_ context.Context, call *Call, p searchToolsParams) (Plan, error) {
		call.showUse("", "Search for tools: "+p.Query)
		matches := rank(unlisted, p.Query)
		if len(matches) == 0 {
			return Plan{Result: Result{Text: "No tool has those words. Search for a server's name to list its tools."}}, nil
		}
		var text strings.Builder
		text.WriteString("Call these through " + callName + ".\n")
		for i, t := range matches[:min(len(matches), namedMatches)] {
			if i == describedMatches {
				fmt.Fprintf(&text, "\n%d more match. Search for a name to get its parameters:\n", len(matches)-i)
			}
			if i < describedMatches {
				fmt.Fprintf(&text, "\n%s\n%s\nParameters: %s\n", t.Name, t.Description, t.Parameters)
			} else {
				fmt.Fprintln(&text, t.Name)
			}
		}
		return Plan{Result: Result{Text: termtext.Shorten(text.String(), MaxOutput)}}, nil
	})
}

// rank returns the tools that have a word of the query, the best first. A word that few of them have counts for more.
func rank(tools []*Tool, query string) []*Tool {
	if exact := Find(tools, strings.TrimSpace(query)); exact != nil {
		return []*Tool{exact}
	}
	const maxWords, inName, inDescription = 32, 3, 1
	words := strings.FieldsFunc(strings.ToLower(query), func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) })
	scores := map[*Tool]float64{}
	for _, word := range words[:min(len(words), maxWords)] {
		if len(word) > 3 {
			word = strings.TrimSuffix(word, "s")
		}
		found := map[*Tool]float64{}
		for _, t := range tools {
			if strings.Contains(strings.ToLower(t.Name), word) {
				found[t] = inName
			} else if strings.Contains(strings.ToLower(t.Description), word) {
				found[t] = inDescription
			}
		}
		for t, weight := range found {
			scores[t] += weight / float64(len(found))
		}
	}
	matches := slices.DeleteFunc(slices.Clone(tools), func(t *Tool) bool { return scores[t] == 0 })
	slices.SortStableFunc(matches, func(a, b *Tool) int { return cmp.Compare(scores[b], scores[a]) })
	return matches
}

// Find returns the tool of that name, or nil.
func Find(tools []*Tool, name string) *Tool {
	if i := slices.IndexFunc(tools, func(t *Tool) bool { return t.Name == name }); i >= 0 {
		return tools[i]
	}
	return nil
}

// callTool declares its arguments as a string, because some providers refuse an object whose properties are unknown.
func callTool(unlisted []*Tool) *Tool {
	unwrap := func(call *Call) (*Tool, *Call, error) {
		var p struct {
			Name      string         `json:"name"`
			Arguments jsontext.Value `json:"arguments"`
		}
		if json.Unmarshal([]byte(call.Arguments), &p, json.RejectUnknownMembers(true)) != nil {
			return nil, nil, errors.New(callName + " takes one JSON object, with the tool's name and its arguments and nothing else")
		}
		t := Find(unlisted, p.Name)
		if t == nil {
			return nil, nil, fmt.Errorf("%q is not one of the tools that %s finds; call a listed tool directly", p.Name, searchName)
		}
		inner := *call
		inner.Name, inner.Arguments = p.Name, string(p.Arguments)
		if p.Arguments.Kind() != '{' {
			_ = json.Unmarshal(p.Arguments, &inner.Arguments) // the tool refuses what is still no object
		}
		inner.Arguments = t.MendArguments(cmp.Or(inner.Arguments, "{}"))
		return t, &inner, nil
	}
	return &Tool{
		Tool: model.Tool{
			Name: callName, Description: "Call a tool that " + searchName + " has found.",
			Parameters: jsontext.Value(`{"type":"object","properties":{"name":{"type":"string"},` +
				`"arguments":{"type":"string","description":"A JSON object that fits its parameters."}},"required":["name"]}`),
		},
		Unwrap: unwrap,
		Alone: func(call *Call) bool {
			t, inner, err := unwrap(call)
			return err == nil && t.Alone(inner)
		},
		Prepare: func(ctx context.Context, call *Call) (Plan, error) {
			t, inner, err := unwrap(call)
			if err != nil {
				return Plan{}, err
			}
			return t.Prepare(ctx, inner)
		},
	}
}
