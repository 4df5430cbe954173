// Package doctor tries out all that a turn depends on, and says how to mend what fails.
package doctor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"agent-sidecar/envs"
	"agent-sidecar/envs/discover"
	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/thread"
	"agent-sidecar/internal/version"
	"agent-sidecar/session"
	"agent-sidecar/session/config"
	"agent-sidecar/session/credential"
	"agent-sidecar/session/model"
	"agent-sidecar/session/policy"
)

const modelTimeout = 15 * time.Second

// A Status is how a check went.
type Status string

// With a Warning, turns still work.
const (
	OK      Status = "ok"
	Warning Status = "warning"
	Failed  Status = "failed"
)

// A Check is one finding. Unless it is OK, it has a Fix.
type Check struct {
	Name   string `json:"name"`
	Status Status `json:"status"`
	Detail string `json:"detail"`
	Fix    string `json:"fix,omitzero"`
}

// A Report is every finding.
type Report struct {
	Version string  `json:"version"`
	Checks  []Check `json:"checks"`
}

// Examine makes every check that does not depend on a broken file.
func Examine(ctx context.Context) Report { return Report{version.Version, examine(ctx)} }

const mendFile = "correct the file, then run doctor again for the checks that depend on it"

func examine(ctx context.Context) []Check {
	dirs, err := config.FindDirs()
	if err != nil {
		return []Check{{"config", Failed, err.Error(), "set AGENT_SIDECAR_HOME to a folder of your own"}}
	}
	files := []Check{checkRules(dirs), checkState(dirs)}
	cfg, err := config.Load(dirs)
	if err != nil {
		return append([]Check{{"config", Failed, err.Error(), mendFile}}, files...)
	}
	catalog := cfg.Catalog(credential.NewStore(dirs.State))

	var reach []Check
	var asking sync.WaitGroup
	asking.Go(func() {
		if reach = []Check{checkModel(ctx, dirs, cfg, catalog)}; reach[0].Status != Failed {
			reach = append(reach, checkWindow(ctx, dirs, cfg, catalog))
		}
	})
	machines := checkEnvironments(ctx, dirs, catalog)
	var servers []Check
	if len(cfg.MCPServers) > 0 {
		servers = checkServers(ctx, dirs)
	}
	asking.Wait()
	return slices.Concat([]Check{checkConfig(dirs, cfg)}, files, reach, machines, servers)
}

func checkConfig(dirs config.Dirs, cfg *config.Config) Check {
	if len(cfg.Warnings) > 0 {
		return Check{"config", Warning, strings.Join(cfg.Warnings, "\n"), "remove those keys to silence this"}
	}
	if _, err := os.Stat(dirs.File()); err != nil {
		return Check{"config", OK, "the defaults, as there is no " + dirs.File(), ""}
	}
	return Check{"config", OK, dirs.File(), ""}
}

func checkRules(dirs config.Dirs) Check {
	dir := filepath.Join(dirs.Config, "rules")
	rules, err := policy.LoadDir(dir)
	if err != nil {
		return Check{"rules", Failed, err.Error(), mendFile}
	}
	return Check{"rules", OK, cmp.Or(strings.Join(rules.Files(), ", "), "none in "+dir), ""}
}

func checkState(dirs config.Dirs) Check {
	err := os.MkdirAll(dirs.State, 0o700)
	if err == nil {
		var trial string
		if trial, err = os.MkdirTemp(dirs.State, "doctor-"); err == nil {
			err = os.Remove(trial)
		}
	}
	if err != nil {
		return Check{"threads", Failed, err.Error(), "make that folder writable, or set XDG_STATE_HOME or AGENT_SIDECAR_HOME"}
	}
	return Check{"threads", OK, "kept in " + dirs.State, ""}
}

// checkModel asks for the provider's list of models, which tries its address and key at no cost.
func checkModel(ctx context.Context, dirs config.Dirs, cfg *config.Config, catalog *model.Catalog) Check {
	provider, name := catalog.Choose(cfg.Provider, cfg.Model)
	client, info, err := catalog.Open(provider, name)
	if err == nil {
		err = info.CheckEffort(cfg.ReasoningEffort)
	}
	if err != nil {
		return Check{"model", Failed, err.Error(), "run `agent-sidecar login`, or edit " + dirs.File()}
	}
	ctx, cancel := context.WithTimeout(ctx, modelTimeout)
	defer cancel()
	offered, err := client.Models(ctx)
	table := "[model_providers." + provider + "]"
	switch {
	case errors.Is(err, model.ErrNoListing):
		return Check{"model", Warning, fmt.Sprintf("%s answers, but does not list its models (%v)", provider, err),
			"if turns fail too, correct base_url in " + table + "; it usually ends in /v1"}
	case err != nil:
		return Check{"model", Failed, err.Error(), "check that the server is up, and its base_url and key in " + table}
	case !slices.Contains(offered, name) && !slices.Contains(offered, name+":latest"):
		return Check{"model", Warning, fmt.Sprintf("%s answers, but does not list %s", provider, name),
			"unless that is an alias, set model to one that it lists, such as " + strings.Join(offered[:min(len(offered), 5)], ", ")}
	}
	return Check{"model", OK, name + " at " + provider, ""}
}

func checkEnvironments(ctx context.Context, dirs config.Dirs, catalog *model.Catalog) []Check {
	set, err := discover.Find(dirs.Config)
	if err != nil {
		return []Check{{"environments", Failed, err.Error(), mendFile}}
	}
	projects, err := discover.LoadProjects(dirs.Config)
	if err != nil {
		return []Check{{"projects", Failed, err.Error(), mendFile}}
	}
	cwd, _ := os.Getwd() // one that is gone is in no project
	pool := discover.NewPool(dirs.Config, nil)
	defer pool.Close()
	manager := pool.Use(set, catalog.KeyVariables())
	ids := manager.IDs()
	if len(ids) == 0 {
		return []Check{{"environments", Warning, "there are none, so the agent can neither run nor edit", "add one with `agent-sidecar env add`"}}
	}
	checks := make([][]Check, len(ids))
	var trials sync.WaitGroup
	for i, id := range ids {
		trials.Go(func() { checks[i] = checkEnvironment(ctx, manager, projects.Selection(manager, machine.Path(cwd), id)) })
	}
	trials.Wait()
	return slices.Concat(checks...)
}

// warnOf moves the advice with which a machine's caveat may end into the Fix. Without any, that is the one given.
func warnOf(name, caveat, machineID, fix string) Check {
	detail, advice, advises := strings.Cut(caveat, " To mend that, ")
	if advises {
		fix = fmt.Sprintf("on %s, %s. Or %s", machineID, strings.TrimSuffix(advice, "."), fix)
	}
	return Check{name, Warning, detail, fix}
}

func checkEnvironment(ctx context.Context, m *envs.Manager, selection thread.Selection) []Check {
	r := Try(ctx, m, selection)
	name := "machine " + r.ID
	if r.Status != thread.Ready {
		return []Check{{name, Failed, r.Problem, cmp.Or(r.Fix, "check its entry in environments.toml, and that its executor runs")}}
	}
	shell := Check{name, OK, fmt.Sprintf("%s in %s", r.Shell, r.Workdir), ""}
	if r.ShellCaveat != "" {
		shell = warnOf(name, shell.Detail+". "+r.ShellCaveat, r.ID, "set login_shell = false in its entry")
	}
	return append([]Check{shell}, checkSandbox(ctx, m, r)...)
}

// checkServers starts the MCP servers as a thread in this folder would. A thread with no turn is not stored.
func checkServers(ctx context.Context, dirs config.Dirs) (checks []Check) {
	host := session.NewHost(dirs, slog.New(slog.DiscardHandler))
	defer host.Close()
	var trial *session.Session
	cwd, err := os.Getwd()
	if err == nil {
		trial, err = host.Start(machine.Path(cwd), thread.Update{})
	}
	if err != nil {
		return []Check{{"MCP servers", Failed, "not tried: " + err.Error(), "correct the file or the setting that this names, and run doctor again"}}
	}
	for _, server := range trial.AwaitMCPServers(ctx) {
		check := Check{"MCP server " + server.Name, OK, fmt.Sprintf("tools: %d", len(server.Tools)), ""}
		if server.Status != string(thread.Ready) {
			check.Status, check.Detail = Failed, server.Error
			check.Fix = "correct [mcp_servers." + server.Name + "] in config.toml, or set enabled = false there"
		}
		if server.NeedsSignIn {
			check.Status, check.Detail, check.Fix = Warning, "it needs you to sign in", "run `agent-sidecar mcp login "+server.Name+"`"
		}
		checks = append(checks, check)
	}
	return checks
}
