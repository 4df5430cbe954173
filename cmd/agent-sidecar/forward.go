package main

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"sync"

	"github.com/spf13/cobra"

	"agent-sidecar/envs"
	"agent-sidecar/envs/forward"
	"agent-sidecar/envs/local"
	"agent-sidecar/internal/sandbox"
	"agent-sidecar/internal/termtext"
	"agent-sidecar/internal/thread"
)

type forwardFlags struct {
	listen  uint16
	reverse bool
}

func forwardPortCommand() *cobra.Command {
	var flags forwardFlags
	cmd := &cobra.Command{
		Use:   "forward ID:PORT",
		Short: "Open a port of any machine, or of its sandbox, on this one",
		Long: `Open a port of any machine on this machine's 127.0.0.1, until you press Ctrl-C.
That includes a server that the agent has started in a sandbox.`,
		Example: `  agent-sidecar forward devbox:3000
  agent-sidecar forward local:5173 --listen 8080
  agent-sidecar forward devbox:5432 --reverse`,
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: completeForward,
		RunE: func(cmd *cobra.Command, args []string) error {
			id, port, err := splitPort(args[0])
			if err != nil {
				return err
			}
			if !cmd.Flags().Changed("listen") {
				flags.listen = port
			}
			return withMachines(cmd.Context(), nil, func(ctx context.Context, m machines) error {
				return flags.run(ctx, cmd, m.manager, id, port)
			})
		},
	}
	cmd.Flags().Uint16VarP(&flags.listen, "listen", "l", 0, "listen on this `port` instead of the same number; 0 takes any that is free")
	cmd.Flags().BoolVarP(&flags.reverse, "reverse", "R", false, "let that machine's programs outside the sandbox reach this machine's PORT")
	return cmd
}

func splitPort(argument string) (id string, port uint16, err error) {
	id, text, _ := strings.Cut(argument, ":")
	number, err := strconv.Atoi(text)
	if err != nil || id == "" {
		return "", 0, fmt.Errorf("%q is not ID:PORT, such as devbox:3000 or local:3000", argument)
	}
	port, err = forward.CheckPort(number)
	return id, port, err
}

func (f forwardFlags) run(ctx context.Context, cmd *cobra.Command, manager *envs.Manager, id string, port uint16) error {
	machine, known := manager.Environment(id)
	switch {
	case id == thread.LocalID && f.reverse:
		return errors.New("programs on this machine reach its ports already; for sandboxed commands, ask the agent to forward the port in reverse")
	case id == thread.LocalID: // also if the user keeps the agent off this machine
		here := local.New()
		defer here.Close()
		machine = here
	case !known:
		return fmt.Errorf("there is no machine %q, only %q", id, manager.IDs())
	}
	server, err := forward.Locate(ctx, machine, port, sandbox.Unconfined())
	if err != nil {
		return err
	}
	if id == thread.LocalID && server.Listening && server.Direct && f.listen == port {
		_, err = fmt.Fprintf(cmd.OutOrStdout(), "local:%d is at http://127.0.0.1:%[1]d already, and needs no forward.\n", port)
		return err
	}

	opened, err := f.open(ctx, cmd, machine, port, server)
	// The cause of a failure on another machine comes as text.
	if err != nil && strings.HasSuffix(err.Error(), forward.ErrTaken.Error()) {
		return fmt.Errorf("%w; choose another with --listen PORT, or any with --listen 0", err)
	} else if err != nil {
		return err
	}
	defer opened.Close()
	if f.reverse {
		fmt.Fprintf(cmd.OutOrStdout(), "This machine's port %d is at 127.0.0.1:%d on %s\n", port, opened.Port, id)
	} else {
		fmt.Fprintf(cmd.OutOrStdout(), "%s:%d is at http://127.0.0.1:%d\n", id, port, opened.Port)
	}
	if !f.reverse && !server.Listening {
		fmt.Fprintln(cmd.ErrOrStderr(), "Nothing listens there yet.")
	}
	fmt.Fprintln(cmd.ErrOrStderr(), "Ctrl-C stops it.")
	<-ctx.Done()
	return nil
}

func (f forwardFlags) open(ctx context.Context, cmd *cobra.Command, machine envs.Environment, port uint16, server forward.Server) (*forward.Forward, error) {
	var told sync.Map
	options := forward.Options{Listen: f.listen, Exact: true, Warn: func(err error) {
		if _, again := told.LoadOrStore(err.Error(), true); !again {
			fmt.Fprintln(cmd.ErrOrStderr(), "warning:", termtext.Visible(err.Error()))
		}
	}}
	if f.reverse {
		return forward.Reverse(ctx, machine, port, sandbox.Unconfined(), options)
	}
	target := forward.Target{Port: port}
	if server.Listening { // from now on no server on the other side can take its visitors
		target.Side = server.Side
	}
	return forward.Open(machine, target, options)
}

func completeForward(cmd *cobra.Command, args []string, typed string) ([]cobra.Completion, cobra.ShellCompDirective) {
	ids, _ := completeEnvironments(cmd, args, typed)
	for i := range ids {
		ids[i] += ":"
	}
	return ids, cobra.ShellCompDirectiveNoSpace | cobra.ShellCompDirectiveNoFileComp
}
