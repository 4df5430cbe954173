package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"
	"mvdan.cc/sh/v3/syntax"

	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/rpc"
	"agent-sidecar/internal/termtext"
	"agent-sidecar/internal/thread"
	"agent-sidecar/internal/wire"
)

// statusConflict is for an undo, a redo or a rewind that left some files as they were.
const statusConflict = 3

func undoCommand() *cobra.Command {
	var params wire.TurnUndoParams
	var overwrite []string
	var overwriteAll bool
	cmd := &cobra.Command{
		Use:   "undo",
		Short: "Take back what the agent changed in its latest turn",
		Long: `Take back what the agent changed in its latest turn, on every machine. Your own later changes stay.
It exits with 3 if a file is in conflict, and prints the command that takes that file's earlier version.`,
		Args: cobra.NoArgs,
		PreRunE: func(*cobra.Command, []string) error {
			if (len(overwrite) > 0 || overwriteAll) && params.TurnID == "" {
				return errors.New("overwriting needs --turn; an undo that meets a conflict prints the whole command")
			}
			for _, name := range overwrite {
				file, err := parseFileRef(name)
				if err != nil {
					return fmt.Errorf("--overwrite %s: %w", name, err)
				}
				params.Overwrite = append(params.Overwrite, file)
			}
			return nil
		},
	}
	cmd.Flags().StringVar(&params.TurnID, "turn", "", "undo the turn with this `ID`")
	cmd.Flags().StringArrayVar(&overwrite, "overwrite", nil,
		"give this `FILE`, a local path or ID:/PATH, its earlier version despite a conflict; repeat it for more")
	cmd.Flags().BoolVar(&overwriteAll, "overwrite-all", false, "give every file in conflict its earlier version")
	return onThread(cmd, func(ctx context.Context, t openThread, _ []string) error {
		params.ThreadID = t.id
		undo, err := rpc.Call(ctx, t.conn, wire.TurnUndo, params)
		if err == nil && overwriteAll && len(undo.Conflicts) > 0 {
			params.Overwrite = undo.InConflict()
			undo, err = rpc.Call(ctx, t.conn, wire.TurnUndo, params)
		}
		if err != nil {
			return err
		}
		err = reportUndo(cmd.OutOrStdout(), undo)
		offerEarlierVersions(cmd, "agent-sidecar undo --thread "+t.id+" --turn "+undo.TurnID, undo.InConflict())
		return err
	})
}

// offerEarlierVersions prints commands that start with undo, ready to be pasted.
func offerEarlierVersions(cmd *cobra.Command, undo string, files []thread.FileRef) {
	const shown = 10
	if len(files) > 0 {
		cmd.PrintErrln("To take a file's earlier version, in place of what it holds now:")
	}
	for _, file := range files[:min(len(files), shown)] {
		// Quote fails only on a NUL, which no path holds.
		name, _ := syntax.Quote(file.EnvironmentID+":"+string(file.URI), syntax.LangBash)
		cmd.PrintErrln(termtext.Visible("  " + undo + " --overwrite " + name))
	}
	if len(files) > 1 {
		cmd.PrintErrf("To do that for all %d:\n  %s --overwrite-all\n", len(files), termtext.Visible(undo))
	}
}

// parseFileRef reads ID:/PATH, or else a path on this machine.
func parseFileRef(name string) (thread.FileRef, error) {
	if id, path, ok := strings.Cut(name, ":/"); ok && !strings.Contains(id, "/") {
		return thread.FileRef{EnvironmentID: id, URI: machine.Path("/").Resolve("/" + path)}, nil
	}
	path, err := filepath.Abs(name)
	return thread.FileRef{EnvironmentID: thread.LocalID, URI: machine.Path(path)}, err
}

func redoCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "redo", Short: "Bring back what was last undone", Args: cobra.NoArgs}
	return onThread(cmd, func(ctx context.Context, t openThread, _ []string) error {
		redo, err := rpc.Call(ctx, t.conn, wire.TurnRedo, wire.ThreadParams{ThreadID: t.id})
		if err != nil {
			return err
		}
		return reportUndo(cmd.OutOrStdout(), redo)
	})
}

// reportUndo prints the summary, and returns the exit status that goes with it.
func reportUndo(out io.Writer, undo thread.Undo) error {
	fmt.Fprintln(out, termtext.Visible(strings.TrimSuffix(undo.Summary, "\n")))
	if len(undo.Conflicts) > 0 {
		return exitStatus(statusConflict)
	}
	return nil
}
