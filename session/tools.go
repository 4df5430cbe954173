package session

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"

	"agent-sidecar/internal/thread"
	"agent-sidecar/internal/tool"
)

// routeTools chooses the tools that a step offers. Those that change least come
// first, to keep the longest prefix of the request in the provider's cache.
func (st *stepContext) routeTools() []*tool.Tool {
	settings := st.turn.settings
	planning := settings.Mode == thread.PlanMode
	tools := slices.Clone(tool.General())
	if len(st.sites) > 0 {
		tools = append(tools, tool.OnMachine()...)
		if !planning {
			tools = append(tools, tool.Editing()...)
		}
	}
	if len(st.skills) > 0 {
		tools = append(tools, tool.ForSkills()...)
	}
	for _, declared := range settings.DynamicTools {
		if !planning || declared.ReadOnly {
			tools = append(tools, tool.Dynamic(declared, checkArguments, st.turn.callEditor))
		}
	}
	return tools
}

// tool finds what a call names among the tools that this step offered.
func (st *stepContext) tool(name string) *tool.Tool {
	var offered []string
	for _, t := range st.tools {
		if t.Name == name {
			return t
		}
		offered = append(offered, t.Name)
	}
	return &tool.Tool{Run: func(context.Context, *tool.Call) (tool.Result, error) {
		return tool.Result{}, fmt.Errorf("the tool %q is not available; these are: %s", name, strings.Join(offered, ", "))
	}}
}

func (t *turnContext) callEditor(ctx context.Context, call *tool.Call) (thread.DynamicResult, error) {
	editor, ok := t.session.host.editor.(toolHost)
	if !ok {
		return thread.DynamicResult{}, errors.New("it does not run tools")
	}
	return editor.CallTool(ctx, thread.DynamicCall{
		ThreadID: t.session.id, TurnID: t.id, ItemID: call.ItemID(), Name: call.Name, Arguments: call.Arguments,
	})
}

// checkArguments holds a call to its tool's schema, which no provider is trusted to do.
func checkArguments(declared thread.DynamicTool, arguments string) error {
	schema, err := compileSchema(declared.InputSchema)
	if err != nil {
		return err
	}
	var value any
	if err := json.Unmarshal([]byte(arguments), &value); err != nil {
		return err
	}
	return schema.Validate(value)
}

func validateDynamicTools(declared []thread.DynamicTool) error {
	if len(declared) == 0 {
		return nil
	}
	taken := map[string]bool{tool.WaitForMCP(nil).Name: true}
	for _, builtin := range slices.Concat(tool.General(), tool.OnMachine(), tool.Editing(), tool.ForSkills()) {
		taken[builtin.Name] = true
	}
	for _, d := range declared {
		switch {
		case !tool.ValidName(d.Name):
			return fmt.Errorf("the dynamic tool %q needs a name of 1 to 64 letters, digits, _ or -", d.Name)
		case taken[d.Name] || strings.HasPrefix(d.Name, tool.MCPPrefix):
			return fmt.Errorf("the name of the dynamic tool %q is taken", d.Name)
		}
		taken[d.Name] = true
		if schema, err := compileSchema(d.InputSchema); err != nil {
			return fmt.Errorf("the inputSchema of the dynamic tool %q: %w", d.Name, err)
		} else if schema.Schema().Type != "object" {
			return fmt.Errorf(`the inputSchema of the dynamic tool %q must have "type": "object"`, d.Name)
		}
	}
	return nil
}
