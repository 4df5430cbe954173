package main

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"sync"
	"text/tabwriter"

	"github.com/go-json-experiment/json"
	"github.com/spf13/cobra"

	"agent-sidecar/cmd/agent-sidecar/doctor"
	"agent-sidecar/cmd/internal/program"
	"agent-sidecar/envs"
	"agent-sidecar/envs/discover"
	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/termtext"
	"agent-sidecar/internal/thread"
	"agent-sidecar/session/config"
	"agent-sidecar/session/model"
	"agent-sidecar/session/settings"
)

func envCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "env",
		Short: "List, add, choose and check the machines that the agent can work on",
		Args:  cobra.NoArgs,
		RunE:  func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.AddCommand(envListCommand(), envAddCommand(), envUseCommand(), envRemoveCommand(), envCheckCommand(), envTrustCommand())
	return cmd
}

func envListCommand() *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "list",
		Short: "Connect to every machine, and show its status and latency",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			rows, err := tryEnvironments(cmd.Context(), doctor.Reach, nil)
			if err != nil {
				return err
			}
			return showEnvironments(cmd.OutOrStdout(), rows, asJSON, printEnvTable)
		},
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print a JSON array")
	return cmd
}

func envCheckCommand() *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:     "check [ID...]",
		Short:   "Try the connection, workdir, shell and sandbox of each machine; exit 1 if one fails",
		Example: "  agent-sidecar env check devbox",
		RunE: func(cmd *cobra.Command, ids []string) error {
			return checkEnvironments(cmd, ids, asJSON)
		},
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print a JSON array")
	return cmd
}

func checkEnvironments(cmd *cobra.Command, ids []string, asJSON bool) error {
	rows, err := tryEnvironments(cmd.Context(), doctor.Try, ids)
	if err == nil {
		err = showEnvironments(cmd.OutOrStdout(), rows, asJSON, printEnvDetails)
	}
	if err == nil && slices.ContainsFunc(rows, func(row envRow) bool { return row.Status != thread.Ready }) {
		return exitStatus(1)
	}
	return err
}

type envRow struct {
	doctor.EnvironmentReport
	Route   string `json:"route"`
	Default bool   `json:"default"`
	Mirror  bool   `json:"mirror,omitzero"`
}

// machines are the user's, none of which is dialled before it is wanted.
type machines struct {
	set     *discover.Set
	pool    *discover.Pool
	manager *envs.Manager
}

// withMachines gives act the named machines, or all, until a signal comes.
func withMachines(ctx context.Context, ids []string, act func(context.Context, machines) error) error {
	dirs, err := config.FindDirs()
	if err != nil {
		return err
	}
	cfg, err := config.Load(dirs) // only it knows which variables hold model keys
	if err != nil {
		return err
	}
	set, err := discover.Find(dirs.Config)
	if err == nil && len(ids) > 0 {
		err = set.Narrow(ids)
	}
	if err != nil {
		return err
	}

	ctx, stop := program.UntilSignalled(ctx)
	defer stop()
	pool := discover.NewPool(dirs.Config, nil)
	defer pool.Close()
	manager := pool.Use(set, model.NewCatalog(cfg.Providers, cfg.Models, os.Getenv).KeyVariables())
	if err = act(ctx, machines{set, pool, manager}); ctx.Err() != nil {
		return exitStatus(statusInterrupted)
	}
	return err
}

// tryEnvironments tries the named machines, or all, at once, each in the folder that a thread here would have.
func tryEnvironments(ctx context.Context, try func(context.Context, *envs.Manager, thread.Selection) doctor.EnvironmentReport, ids []string) (rows []envRow, _ error) {
	projects, err := loadProjects()
	if err != nil {
		return nil, err
	}
	cwd, _ := os.Getwd() // one that is gone is in no project
	project, inProject := projects.SelectionsAt(machine.Path(cwd))
	err = withMachines(ctx, ids, func(ctx context.Context, m machines) error {
		rows = make([]envRow, len(m.manager.IDs()))
		var trials sync.WaitGroup
		for i, id := range m.manager.IDs() {
			selection := projects.Selection(m.manager, machine.Path(cwd), id)
			primary := id == m.set.Default
			if inProject {
				primary = slices.Index(settings.IDsOf(project), id) == 0
			}
			trials.Go(func() { rows[i] = envRow{try(ctx, m.manager, selection), m.set.Route(id), primary, selection.Mirror} })
		}
		trials.Wait()
		return nil
	})
	return rows, err
}

func showEnvironments(out io.Writer, rows []envRow, asJSON bool, printRows func(io.Writer, []envRow)) error {
	var text strings.Builder
	switch {
	case asJSON:
		if err := json.MarshalWrite(&text, rows); err != nil {
			return err
		}
	case len(rows) == 0:
		text.WriteString("No environments. Add one with `agent-sidecar env add`.")
	default:
		table := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
		printRows(table, rows)
		_ = table.Flush() // into memory
	}
	_, err := fmt.Fprintln(out, termtext.Visible(strings.TrimSpace(text.String())))
	return err
}

func printEnvTable(out io.Writer, rows []envRow) {
	fmt.Fprintln(out, "ID\tSTATUS\tLATENCY\tROUTE\tWORKDIR")
	for _, row := range rows {
		if row.Default {
			row.ID += " (default)"
		}
		fmt.Fprintf(out, "%s\t%s\t%s\t%s\t%s\n", row.ID, row.Status, cmp.Or(row.latency(), "-"), row.Route, cmp.Or(row.workdir(), "-"))
	}
	for _, row := range rows {
		if row.Problem != "" {
			fmt.Fprintf(out, "\n%s\n", row.Problem)
		}
		if row.Fix != "" {
			fmt.Fprintf(out, "Fix: %s\n", row.Fix)
		}
	}
}

func printEnvDetails(out io.Writer, rows []envRow) {
	for _, row := range rows {
		fmt.Fprintf(out, "%s: %s\n", row.ID, row.Status)
		for _, fact := range [][2]string{
			{"route", row.Route},
			{"latency", row.latency()},
			{"executor", strings.TrimSpace(row.Executor + " " + row.OS)},
			{"shell", row.Shell + "\n" + row.ShellCaveat},
			{"workdir", row.workdir()},
			{"sandbox", row.Sandbox + "\n" + row.SandboxCaveat},
			{"problem", row.Problem},
			{"fix", row.Fix},
		} {
			if value := strings.TrimSpace(fact[1]); value != "" {
				fmt.Fprintf(out, "  %s\t%s\n", fact[0], strings.ReplaceAll(value, "\n", "\n\t"))
			}
		}
	}
}

func (r envRow) workdir() string {
	if r.Mirror && r.Workdir != "" {
		return r.Workdir + " (mirror)"
	}
	return r.Workdir
}

func (r envRow) latency() string {
	if r.LatencyMs == 0 {
		return ""
	}
	return fmt.Sprintf("%.1f ms", r.LatencyMs)
}
