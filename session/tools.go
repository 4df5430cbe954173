package session

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"agent-sidecar/internal/thread"
	"agent-sidecar/session/tool"
)

// routeTools chooses the tools that a step offers. Those that change least come
// first, to keep the longest prefix of the request in the provider's cache.
func (st *stepContext) routeTools() []*tool.Tool {
	settings := st.turn.Settings
	planning := settings.Mode == thread.PlanMode
	tools := slices.Clone(tool.General())
	if len(st.environments) > 0 {
		tools = append(tools, tool.OnMachine()...)
		if !planning {
			tools = append(tools, tool.Editing()...)
		}
	}
	if slices.ContainsFunc(st.environments, (*stepEnvironment).mayStart) {
		tools = append(tools, tool.ForRemotes()...)
	}
	if len(st.environments) > 1 && !planning {
		tools = append(tools, tool.BetweenMachines()...)
	}
	tools = append(tools, st.turn.webTools()...)
	if len(st.offeredSkills()) > 0 {
		tools = append(tools, tool.ForSkills()...)
	}
	if t := st.turn; t.team.isOffered() {
		if tools = append(tools, tool.ForSubagents()...); t.session.hasSubagents.Load() {
			tools = append(tools, tool.ToSubagents()...)
		}
	}
	if st.turn.canAsk {
		tools = append(tools, tool.ForQuestions()...)
	}
	for _, declared := range settings.DynamicTools {
		if !planning || declared.ReadOnly {
			tools = append(tools, tool.Dynamic(declared, st.turn.InputSchemas[declared.Name], st.turn.callEditor))
		}
	}
	return slices.DeleteFunc(tools, func(offered *tool.Tool) bool { return !st.turn.mayUse(offered) })
}

// mayUse is false for a tool that this kind of subagent does without.
func (t *turnContext) mayUse(offered *tool.Tool) bool {
	return !t.session.IsSubagent() || t.session.subagent.kind.MayUse(offered.Name)
}

// tool finds what a call names among the tools that this step offered.
func (st *stepContext) tool(name string) *tool.Tool {
	if t := tool.Find(st.callable(), name); t != nil {
		return t
	}
	var offered []string
	for _, t := range st.tools {
		offered = append(offered, t.Name)
	}
	return &tool.Tool{Prepare: func(context.Context, *tool.Call) (tool.Plan, error) {
		return tool.Plan{}, fmt.Errorf("the tool %q is not available; these are: %s", name, strings.Join(offered, ", "))
	}}
}

func (t *turnContext) callEditor(ctx context.Context, call *tool.Call) (thread.DynamicResult, error) {
	for _, editor := range slices.Backward(t.session.top().clients()) {
		if editor.client.CallTool == nil {
			continue
		}
		editor.Flush(ctx) // so that it knows the call's item
		result, err := editor.client.CallTool(ctx, thread.DynamicCall{
			ThreadID: t.top().Ref.ThreadID, TurnID: t.top().Ref.TurnID, ItemID: call.Card.ItemID(), Name: call.Name, Arguments: call.Arguments,
		})
		if !errors.Is(err, ErrRunsNoTools) {
			return result, err
		}
	}
	return thread.DynamicResult{}, ErrRunsNoTools
}
