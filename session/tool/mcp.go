package tool

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"agent-sidecar/internal/secret"
	"agent-sidecar/internal/termtext"
	"agent-sidecar/internal/thread"
	"agent-sidecar/session/mcp"
	"agent-sidecar/session/model"
	"agent-sidecar/session/picture"
)

// MCPPrefix starts the name of every MCP tool.
const MCPPrefix = "mcp__"

const maxMCPImages = 8

// MCP makes a tool of one of a server's.
func MCP(server *mcp.Server, offered mcp.Tool) *Tool {
	name := mcpName(server.Name, offered.Name)
	return &Tool{
		Tool:  model.Tool{Name: name, Description: offered.Description, Parameters: offered.Parameters},
		Alone: func(*Call) bool { return !offered.ReadOnly },

		EnvironmentID: server.EnvironmentID,
		Prepare: func(_ context.Context, call *Call) (Plan, error) {
			call.Card.Show(thread.Item{Type: thread.ToolUse, EnvironmentID: server.EnvironmentID, Tool: &thread.ToolCall{
				Name: offered.Name, Title: server.Name + ": " + offered.Name, Server: server.Name, Arguments: call.Arguments,
			}})
			if _, err := decodeObject(call.Arguments); err != nil {
				return Plan{}, fmt.Errorf("invalid arguments for %s: %w", name, err)
			}
			action := CallMCP{
				EnvironmentID: server.EnvironmentID, Server: server.Name, Tool: offered.Name, Arguments: call.Arguments,
				ReadOnly: offered.ReadOnly, ApprovalMode: server.ApprovalMode,
			}
			return Plan{Action: action, Run: func(ctx context.Context, _ Grant) (Result, error) {
				answer, err := server.Call(ctx, offered, call.Arguments)
				if err != nil {
					return Result{}, fmt.Errorf("the MCP server %s: %w", server.Name, err)
				}
				return mcpResult(call, answer)
			}}, nil
		},
	}
}

func mcpResult(call *Call, answer mcp.Result) (Result, error) {
	// Only a whole secret can be recognised.
	result := Result{Text: termtext.Shorten(call.Secrets.Mask(answer.Text()), MaxOutput)}
	if answer.Failed {
		return Result{}, errors.New(cmp.Or(result.Text, "the tool failed, and its server did not say why"))
	}
	for i, data := range answer.Images {
		if i == maxMCPImages {
			result.Text += fmt.Sprintf("\n[further images are left out, past the limit of %d]", maxMCPImages)
			break
		}
		if image, note, err := picture.Fit(data); err != nil {
			result.Text += fmt.Sprintf("\n[an image is left out: %v]", err)
		} else {
			result.Text, result.Images = result.Text+note, append(result.Images, image)
		}
	}
	return result, nil
}

// Masked returns t without the secrets that its server has put into its description or its schema, as a default may be.
func (t *Tool) Masked(secrets *secret.Masker) *Tool {
	masked := *t
	masked.Description = secrets.Mask(t.Description)
	if schema := string(t.Parameters); secrets.Mask(schema) != schema {
		// String by string, so that it stays JSON.
		maskStrings := json.MarshalFunc(func(text string) ([]byte, error) { return json.Marshal(secrets.Mask(text)) })
		var decoded any
		_ = json.Unmarshal(t.Parameters, &decoded) // it is our own encoding
		masked.Parameters, _ = json.Marshal(decoded, json.WithMarshalers(maskStrings), json.Deterministic(true), jsontext.AllowDuplicateNames(true))
	}
	return &masked
}

// mcpName is mcp__SERVER__TOOL. If that is invalid or could be another tool's
// too, it is mended and told apart by a hash.
func mcpName(server, tool string) string {
	name := MCPPrefix + server + "__" + tool
	if ValidName(name) && !strings.Contains(server+"_", "__") {
		return name
	}
	mended := strings.Map(func(r rune) rune {
		if invalidInName(r) {
			return '_'
		}
		return r
	}, name)
	hash := sha256.Sum256([]byte(server + "\x00" + tool))
	return fmt.Sprintf("%.*s_%x", maxName-9, mended, hash[:4])
}

type waitForMCPParams struct {
	Server string `json:"server" jsonschema:"The server to wait for."`
}

// WaitForMCP makes the tool with which the model waits for one of the starting servers.
func WaitForMCP(starting []*mcp.Server) *Tool {
	var names []string
	for _, server := range starting {
		names = append(names, server.Name)
	}
	description := "Wait for an MCP server that is still starting, if the task needs its tools. They are offered once it is ready. " +
		"Starting now: " + strings.Join(names, ", ") + "."
	return define("wait_for_mcp_server", description, func(ctx context.Context, call *Call, p waitForMCPParams) (Plan, error) {
		i := slices.Index(names, p.Server)
		if i < 0 {
			return Plan{}, fmt.Errorf("%q is not a starting server; these are: %s", p.Server, strings.Join(names, ", "))
		}
		call.showUse(starting[i].EnvironmentID, "Wait for the MCP server "+p.Server)
		if err := starting[i].Await(ctx); err != nil {
			return Plan{}, fmt.Errorf("the MCP server %s failed: %w", p.Server, err)
		}
		return Plan{Result: Result{Text: p.Server + " is ready"}}, nil
	})
}
