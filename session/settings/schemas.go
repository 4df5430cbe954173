package settings

import (
	"fmt"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/google/jsonschema-go/jsonschema"

	"agent-sidecar/internal/thread"
	"agent-sidecar/session/tool"
)

func (v *Version) setOutputSchema(schema jsontext.Value) (err error) {
	switch schema.Kind() {
	case 0: // not named in the update
	case 'n':
		v.Settings.OutputSchema, v.AnswerSchema = nil, nil
	default:
		if v.AnswerSchema, err = compileSchema(schema); err != nil {
			return fmt.Errorf("outputSchema: %w", err)
		}
		v.Settings.OutputSchema = slices.Clone(schema)
	}
	return nil
}

func (v *Version) setDynamicTools(update *[]thread.DynamicTool) (err error) {
	if update != nil {
		v.Settings.DynamicTools = slices.Concat(*update) // which makes an empty list nil
		v.InputSchemas, err = compileDynamicTools(*update)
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
