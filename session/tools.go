package session

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/google/jsonschema-go/jsonschema"

	"agent-sidecar/internal/thread"
	"agent-sidecar/session/tool"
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
			tools = append(tools, tool.Dynamic(declared, st.turn.inputSchemas[declared.Name], st.turn.callEditor))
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

func (c *configuration) setDynamicTools(update *[]thread.DynamicTool) (err error) {
	if update != nil {
		c.settings.DynamicTools = slices.Concat(*update) // which makes an empty list nil
		c.inputSchemas, err = compileDynamicTools(*update)
	}
	return err
}

// compileDynamicTools checks the declarations, and returns the schema of each by its name.
func compileDynamicTools(declared []thread.DynamicTool) (map[string]*jsonschema.Resolved, error) {
	if len(declared) == 0 {
		return nil, nil
	}
	taken := map[string]bool{tool.WaitForMCP(nil).Name: true}
	for _, builtin := range slices.Concat(tool.General(), tool.OnMachine(), tool.Editing(), tool.ForSkills()) {
		taken[builtin.Name] = true
	}
	schemas := map[string]*jsonschema.Resolved{}
	for _, d := range declared {
		switch {
		case !tool.ValidName(d.Name):
			return nil, fmt.Errorf("the dynamic tool %q needs a name of 1 to 64 letters, digits, _ or -", d.Name)
		case taken[d.Name] || strings.HasPrefix(d.Name, tool.MCPPrefix):
			return nil, fmt.Errorf("the name of the dynamic tool %q is taken", d.Name)
		}
		schema, err := compileSchema(d.InputSchema)
		if err != nil {
			return nil, fmt.Errorf("the inputSchema of the dynamic tool %q: %w", d.Name, err)
		} else if schema.Schema().Type != "object" {
			return nil, fmt.Errorf(`the inputSchema of the dynamic tool %q must have "type": "object"`, d.Name)
		}
		taken[d.Name], schemas[d.Name] = true, schema
	}
	return schemas, nil
}
