package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/spf13/cobra"

	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/termtext"
	"agent-sidecar/internal/thread"
	"agent-sidecar/internal/wire"
	"agent-sidecar/session"
	"agent-sidecar/session/config"
	"agent-sidecar/session/mcp"
)

func mcpCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "mcp", Short: "Add, list and remove MCP servers, and sign in to them", Args: cobra.NoArgs}
	cmd.RunE = func(cmd *cobra.Command, _ []string) error { return cmd.Help() }
	cmd.AddCommand(mcpAddCommand(), mcpListCommand(), mcpRemoveCommand(), mcpLoginCommand(), mcpLogoutCommand())
	return cmd
}

func mcpAddCommand() *cobra.Command {
	var server config.NewMCPServer
	var variables []string
	cmd := &cobra.Command{
		Use:   "add NAME (--url URL | -- COMMAND [ARG…])",
		Short: "Add a server to config.toml, and sign in if it asks for that",
		Example: `  agent-sidecar mcp add tracker --url https://tracker.example/mcp
  agent-sidecar mcp add docs -- npx -y @example/docs-server
  agent-sidecar mcp add database --on devbox --env PGDATABASE=app -- db-mcp`,
		Args: cobra.MinimumNArgs(1),
		RunE: withHost(func(ctx context.Context, cmd *cobra.Command, host *session.Host, args []string) error {
			name := args[0]
			if err := completeServer(&server, args[1:], variables); err != nil {
				return err
			}
			dirs, err := config.FindDirs()
			if err == nil {
				err = config.AddMCPServer(dirs, name, server)
			}
			if err != nil {
				return err
			}
			user := newInterview(cmd.OutOrStdout())
			user.say("Added %s to %s.", name, dirs.File())
			if server.URL == "" || server.BearerTokenEnvVar != "" || !mcp.WantsSignIn(ctx, server.URL) {
				return nil
			} else if !user.atTerminal {
				user.say("It needs you to sign in: run `agent-sidecar mcp login %s`.", name)
				return nil
			}
			return signIn(ctx, user, host, mcp.Spec{Name: name}, true)
		}),
	}
	flags := cmd.Flags()
	flags.StringVar(&server.URL, "url", "", "the address of a streamable HTTP server")
	flags.StringVar(&server.BearerTokenEnvVar, "bearer-token-env-var", "", "the `VARIABLE` that holds its token, in place of a sign-in")
	addClientFlags(cmd, &server.OAuth)
	flags.StringSliceVar(&server.Scopes, "scopes", nil, "the scopes to sign in with, in place of those that the server asks for")
	flags.StringArrayVar(&variables, "env", nil, "`NAME=VALUE` for a command; may be repeated")
	flags.StringVar(&server.EnvironmentID, "on", "", "the `MACHINE` that runs the command")
	_ = cmd.RegisterFlagCompletionFunc("on", completeEnvironments)
	return cmd
}

// completeServer adds what is not a flag of its own.
func completeServer(server *config.NewMCPServer, command, variables []string) error {
	if len(command) == 1 && server.URL == "" && (strings.HasPrefix(command[0], "https://") || strings.HasPrefix(command[0], "http://")) {
		server.URL, command = command[0], nil
	}
	switch {
	case (server.URL == "") == (len(command) == 0):
		return errors.New("give either --url, or a command after --")
	case server.URL != "" && (len(variables) > 0 || server.EnvironmentID != ""):
		return errors.New("--env and --on are for a command, not for a URL")
	case server.URL != "":
		return nil
	case server.BearerTokenEnvVar != "" || server.OAuth != config.OAuth{} || server.Scopes != nil:
		return errors.New("a token or a sign-in is for a URL, not for a command")
	}
	server.Command, server.Args, server.Env = command[0], command[1:], map[string]string{}
	for _, variable := range variables {
		name, value, found := strings.Cut(variable, "=")
		if !found || name == "" {
			return errors.New("--env takes NAME=VALUE")
		}
		server.Env[name] = value
	}
	return nil
}

func mcpListCommand() *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "list",
		Short: "Start the servers of config.toml, and show how each stands",
		Args:  cobra.NoArgs,
		RunE: withHost(func(ctx context.Context, cmd *cobra.Command, host *session.Host, _ []string) error {
			cwd, err := os.Getwd()
			if err != nil {
				return err
			}
			trial, err := host.Start(machine.Path(cwd), thread.Update{}) // with no turn, it is not stored
			if err != nil {
				return err
			}
			servers, out := trial.AwaitMCPServers(ctx), newInterview(cmd.OutOrStdout())
			if asJSON {
				data, err := json.Marshal(wire.MCPServers{Servers: servers}, jsontext.AllowInvalidUTF8(true))
				fmt.Fprintln(cmd.OutOrStdout(), termtext.VisibleJSON(string(data)))
				return err
			}
			if len(servers) == 0 {
				out.say("There are no MCP servers. Add one with `agent-sidecar mcp add`.")
			}
			for _, server := range servers {
				out.say("%s", server.Describe())
			}
			return nil
		}),
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print one JSON object")
	return cmd
}

func mcpRemoveCommand() *cobra.Command {
	return &cobra.Command{
		Use:               "remove NAME",
		Short:             "Take a server out of config.toml, and remove its tokens",
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: completeServers,
		RunE: withHost(func(ctx context.Context, cmd *cobra.Command, host *session.Host, args []string) error {
			dirs, err := config.FindDirs()
			if err == nil {
				err = config.RemoveMCPServer(dirs, args[0])
			}
			if err != nil {
				return err
			}
			user := newInterview(cmd.OutOrStdout())
			user.say("Removed %s from %s.", args[0], dirs.File())
			if err := signOut(ctx, user, host, args[0]); !errors.Is(err, mcp.ErrNotSignedIn) {
				return err
			}
			return nil
		}),
	}
}

func completeServers(*cobra.Command, []string, string) (names []string, _ cobra.ShellCompDirective) {
	if dirs, err := config.FindDirs(); err == nil {
		if cfg, err := config.Load(dirs); err == nil {
			for name := range cfg.MCPServers {
				names = append(names, name)
			}
		}
	}
	return names, cobra.ShellCompDirectiveNoFileComp
}
