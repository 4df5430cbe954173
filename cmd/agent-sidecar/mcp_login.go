package main

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"agent-sidecar/internal/browser"
	"agent-sidecar/internal/machine"
	"agent-sidecar/session"
	"agent-sidecar/session/credential"
	"agent-sidecar/session/mcp"
)

func mcpLoginCommand() *cobra.Command {
	var noBrowser bool
	cmd := &cobra.Command{
		Use:   "login NAME",
		Short: "Sign in to a server in your browser, for every client",
		Long: `Sign in to a server in your browser, for every client.
If the browser is on another machine, it ends at a page that does not load. Paste that page's address here.`,
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: completeServers,
		RunE: withHost(func(ctx context.Context, cmd *cobra.Command, host *session.Host, args []string) error {
			return signIn(ctx, newInterview(cmd.OutOrStdout()), host, args[0], !noBrowser)
		}),
	}
	cmd.Flags().BoolVar(&noBrowser, "no-browser", false, "only print the address to visit")
	return cmd
}

func mcpLogoutCommand() *cobra.Command {
	return &cobra.Command{
		Use:               "logout NAME",
		Short:             "Remove a server's tokens",
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: completeServers,
		RunE: withHost(func(_ context.Context, cmd *cobra.Command, host *session.Host, args []string) error {
			if args[0] == "" { // which would mean all
				return errors.New("name a server")
			}
			forgotten, err := host.Credentials().Forget(credential.MCPServer, args[0])
			if err != nil {
				return err
			} else if len(forgotten) == 0 {
				return fmt.Errorf("you are not signed in to %q", args[0])
			}
			newInterview(cmd.OutOrStdout()).say("Signed out of %s.", args[0])
			return nil
		}),
	}
}

func findServer(host *session.Host, name string) (mcp.Spec, credential.Place, error) {
	cwd, err := os.Getwd()
	if err != nil {
		return mcp.Spec{}, "", err
	}
	return host.FindMCPServer(machine.Path(cwd), name)
}

func signIn(ctx context.Context, user *interview, host *session.Host, name string, openBrowser bool) error {
	spec, place, err := findServer(host, name)
	if err != nil {
		return err
	}
	flow, err := mcp.StartSignIn(ctx, spec, host.Credentials(), place)
	if err != nil {
		return err
	}
	user.say("Sign in to %s at:\n\n%s\n\nIf your browser ends at a page that does not load, paste its address here.", name, flow.URL)
	if openBrowser {
		browser.Open(flow.URL)
	}
	go func() {
		for line, err := user.readLine(); err == nil; line, err = user.readLine() {
			if err := flow.Paste(line); err != nil {
				user.say("Still waiting: %v.", err)
			}
		}
	}()
	if place, err = flow.Wait(); err == nil {
		user.say("Signed in to %s. Its tokens are %s.", name, describePlace(host, place))
	}
	return err
}
