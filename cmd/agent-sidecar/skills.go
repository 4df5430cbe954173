package main

import (
	"context"
	"fmt"
	"slices"
	"text/tabwriter"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/spf13/cobra"

	"agent-sidecar/editors/client"
	"agent-sidecar/editors/console"
	"agent-sidecar/internal/rpc"
	"agent-sidecar/internal/termtext"
	"agent-sidecar/internal/thread"
	"agent-sidecar/internal/wire"
)

func skillsCommand() *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "skills",
		Short: "List the skills that a turn in this folder would have, on every machine",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			found, err := findSkills(cmd)
			for _, warning := range found.Warnings {
				cmd.PrintErrln(termtext.Visible(warning))
			}
			switch {
			case err != nil:
				return err
			case asJSON:
				return json.MarshalEncode(jsontext.NewEncoder(cmd.OutOrStdout()), found)
			case len(found.Skills)+len(found.Warnings) == 0:
				cmd.PrintErrln("There are no skills. To add one, write .agents/skills/NAME/SKILL.md.")
			}
			table := tabwriter.NewWriter(cmd.OutOrStdout(), 0, 0, 2, ' ', 0)
			for _, skill := range found.Skills {
				fmt.Fprintf(table, "$%s\t%s\t%s\n", termtext.Visible(skill.Name), skill.EnvironmentID, termtext.Visible(skill.Description))
			}
			return table.Flush()
		},
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return cmd
}

func findSkills(cmd *cobra.Command) (found wire.Skills, err error) {
	options, err := sidecarHere(cmd.ErrOrStderr())
	if err != nil {
		return found, err
	}
	ctx, changed := cmd.Context(), make(chan struct{}, 1)
	options.Notified = func(string, []byte, thread.Event) {
		select {
		case changed <- struct{}{}:
		default:
		}
	}
	editor, err := client.Start(ctx, options)
	if err != nil {
		return found, err
	}
	defer editor.Close()

	id, err := console.OpenThread(ctx, editor.Conn(), "", thread.Update{})
	if err != nil {
		return found, err
	}
	machines, err := settledMachines(ctx, editor.Conn(), changed)
	if err != nil {
		return found, err
	}
	for _, machine := range machines {
		if machine.Status != thread.Ready {
			cmd.PrintErrln(termtext.Visible(fmt.Sprintf("%s is left out: %s", machine.ID, machine.Error)))
		}
	}
	return rpc.Call(ctx, editor.Conn(), wire.SkillList, wire.ThreadParams{ThreadID: id})
}

// settledMachines waits until each has connected or failed to.
func settledMachines(ctx context.Context, conn *rpc.Conn, changed <-chan struct{}) ([]thread.Environment, error) {
	starting := func(machine thread.Environment) bool { return machine.Status == thread.Starting }
	for {
		list, err := rpc.Call(ctx, conn, wire.EnvironmentList, wire.Empty{})
		if err != nil || !slices.ContainsFunc(list.Environments, starting) {
			return list.Environments, err
		}
		select {
		case <-changed:
		case <-conn.Done():
		}
	}
}
