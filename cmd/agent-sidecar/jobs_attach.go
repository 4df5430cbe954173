package main

import (
	"bytes"
	"context"
	"errors"
	"io"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"agent-sidecar/envs/job"
	"agent-sidecar/internal/machine"
)

// leaveKey is Ctrl-], since a job with a terminal gets Ctrl-C itself.
const leaveKey = "\x1d"

func jobsAttachCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "attach [JOB]",
		Short: "Show a job's kept output, and follow it to its end",
		Long: `Show a job's kept output, follow it to its end, and exit with its status.
Ctrl-C leaves it running. If it has a terminal, you can type into it, and leave with Ctrl-].`,
		Args:              cobra.MaximumNArgs(1),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, args []string) error {
			return withMachines(cmd.Context(), nil, func(ctx context.Context, m machines) error {
				found, err := findJob(ctx, m.manager, strings.Join(args, ""))
				if err != nil {
					return err
				}
				exit, err := followJob(ctx, cmd, found)
				switch {
				case errors.Is(err, job.ErrReleased) || ctx.Err() != nil:
					cmd.PrintErrf("\n%s runs on. To end it: agent-sidecar jobs stop %[1]s\n", found.name())
					return nil
				case !errors.Is(err, io.EOF):
					return err
				case exit != 0:
					return exitStatus(exit)
				}
				return nil
			})
		},
	}
}

// followJob prints a job's output, and returns why there is no more.
func followJob(ctx context.Context, cmd *cobra.Command, found listedJob) (exit int, _ error) {
	process := job.Attach(found.machine, job.AttachParams{ID: found.ID, Viewer: true})
	defer process.Release()
	if keyboard := int(os.Stdin.Fd()); found.Running && found.TTY && term.IsTerminal(keyboard) {
		cmd.PrintErrln("Ctrl-] leaves the job running.")
		before, err := term.MakeRaw(keyboard)
		if err != nil {
			return 0, err
		}
		defer func() { _ = term.Restore(keyboard, before) }()
		go passKeys(ctx, process)
		go passSize(ctx, process, keyboard)
	}
	for {
		event, err := process.Next(ctx)
		if err == nil {
			_, err = cmd.OutOrStdout().Write(event.Data)
		}
		if err != nil {
			return exit, err
		} else if event.Exit != nil {
			exit = event.Exit.Code
		}
	}
}

func passKeys(ctx context.Context, process *job.Process) {
	defer process.Release()
	buffer := make([]byte, 4096)
	for {
		n, err := os.Stdin.Read(buffer)
		keys, _, leaves := bytes.Cut(buffer[:n], []byte(leaveKey))
		_ = process.WriteAsUser(ctx, keys) // keys are not saved up while the link is down
		if leaves || err != nil {
			return
		}
	}
}

func passSize(ctx context.Context, process *job.Process, terminal int) {
	resized := make(chan os.Signal, 1)
	signal.Notify(resized, syscall.SIGWINCH)
	for <-process.Found(); ; <-resized {
		if cols, rows, err := term.GetSize(terminal); err == nil && cols > 0 && rows > 0 {
			_ = process.Resize(ctx, machine.Size{Rows: uint16(rows), Cols: uint16(cols)})
		}
	}
}
