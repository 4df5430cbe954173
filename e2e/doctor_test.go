package e2e

import (
	"context"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"
	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agent-sidecar/cmd/agent-sidecar/doctor"
	"agent-sidecar/editors/harness/editortest"
	"agent-sidecar/editors/harness/stage"
)

func examine(t *testing.T, plan stage.Plan) (checks map[string]doctor.Check, status int) {
	t.Helper()
	set := editortest.SetStage(t, plan)
	run := finish(t, program(t, set, "doctor", "--json"))
	var report doctor.Report
	require.NoError(t, json.Unmarshal([]byte(run.stdout), &report), run.stderr)
	checks = map[string]doctor.Check{}
	for _, check := range report.Checks {
		checks[check.Name] = check
		assert.Equal(t, check.Status == doctor.OK, check.Fix == "", "%+v", check)
	}
	assert.Empty(t, set.Model.Requests(), "doctor spends no tokens")
	assert.NoDirExists(t, set.Home+"/threads")
	return checks, run.status
}

func TestDoctorPassesAHealthySetup(t *testing.T) {
	server := mcp.NewServer(&mcp.Implementation{Name: "notes"}, nil)
	mcp.AddTool(server, &mcp.Tool{Name: "read"}, func(context.Context, *mcp.CallToolRequest, struct{}) (*mcp.CallToolResult, any, error) {
		return nil, nil, nil
	})
	web := httptest.NewServer(mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server }, &mcp.StreamableHTTPOptions{Stateless: true}))
	defer web.Close()

	checks, status := examine(t, stage.Plan{Config: `mcp_servers.notes.url = "` + web.URL + `"`, Remotes: []stage.Remote{{ID: "devbox"}}})
	assert.Equal(t, 0, status)
	for _, name := range []string{"config", "rules", "threads", "model", "machine local", "machine devbox", "MCP server notes"} {
		assert.Equal(t, doctor.OK, checks[name].Status, "%s: %+v", name, checks[name])
	}
	assert.Equal(t, "tools: 1", checks["MCP server notes"].Detail)
	for _, id := range []string{"local", "devbox"} {
		if !strings.HasPrefix(checks["sandbox on "+id].Detail, "none") {
			assert.Equal(t, doctor.OK, checks["a command on "+id+" cannot reach your localhost"].Status)
		}
	}
}

func TestDoctorNamesEachFault(t *testing.T) {
	web := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/locked/models" {
			http.Error(w, "bad key", http.StatusUnauthorized)
			return
		}
		http.NotFound(w, r)
	}))
	defer web.Close()
	provider := func(path string) stage.Plan {
		return stage.Plan{NoModel: true, Config: "model = 'm'\nmodel_providers.p.base_url = '" + web.URL + path + "'"}
	}

	for _, c := range []struct {
		plan         stage.Plan
		check, cause string
		status       doctor.Status
	}{
		{stage.Plan{Config: "modell = 1"}, "config", "modell", doctor.Failed},
		{stage.Plan{Config: `file_opener = "none"`}, "config", "file_opener", doctor.Warning},
		{stage.Plan{Home: stage.Files{"rules/a.rules": "prefix_rule("}}, "rules", "a.rules:1", doctor.Failed},
		{stage.Plan{Home: stage.Files{"environments.toml": "x = 1"}}, "environments", "environments.toml:1", doctor.Failed},
		{stage.Plan{NoModel: true}, "model", "model_provider = ", doctor.Failed},
		{stage.Plan{Config: `model = "unheard-of"`}, "model", "does not list unheard-of", doctor.Warning},
		{stage.Plan{Config: "model_context_window = 4096"}, "context window", "4096 tokens (from config.toml)", doctor.Warning},
		{stage.Plan{}, "context window", "128000 tokens (assumed", doctor.OK},
		{provider("/locked"), "model", "401", doctor.Failed},
		{provider("/v1"), "model", "does not list its models", doctor.Warning},
		{stage.Plan{Remotes: []stage.Remote{{ID: "devbox", Down: true}}}, "machine devbox", "/run/devbox/s", doctor.Failed},
		{stage.Plan{Config: `mcp_servers.x = {command = "sh", args = ["-c", "echo no licence >&2"]}`}, "MCP server x", "no licence", doctor.Failed},
	} {
		checks, status := examine(t, c.plan)
		assert.Equal(t, c.status, checks[c.check].Status, c.cause)
		assert.Contains(t, checks[c.check].Detail, c.cause)
		assert.Equal(t, c.status == doctor.Failed, status == 1, c.cause)
	}
}
