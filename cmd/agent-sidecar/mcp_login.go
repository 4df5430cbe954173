package main

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"agent-sidecar/internal/browser"
	"agent-sidecar/session"
	"agent-sidecar/session/config"
	"agent-sidecar/session/mcp"
)

func mcpLoginCommand() *cobra.Command {
	var noBrowser bool
	var spec mcp.Spec
	cmd := &cobra.Command{
		Use:   "login NAME",
		Short: "Sign in to a server in your browser, for every client",
		Long: `Sign in to a server in your browser, for every client.
If the browser is on another machine, it ends at a page that does not load. Paste that page's address here.`,
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: completeServers,
		RunE: withHost(func(ctx context.Context, cmd *cobra.Command, host *session.Host, args []string) error {
			spec.Name = args[0]
			return signIn(ctx, newInterview(cmd.OutOrStdout()), host, spec, !noBrowser)
		}),
	}
	cmd.Flags().BoolVar(&noBrowser, "no-browser", false, "only print the address to visit")
	cmd.Flags().StringVar(&spec.URL, "url", "", "the address of a server that is not in config.toml, such as a repository's")
	addClientFlags(cmd, &spec.OAuth)
	return cmd
}

func addClientFlags(cmd *cobra.Command, client *config.OAuth) {
	cmd.Flags().StringVar(&client.ClientID, "oauth-client-id", "", "with --url: the client that you have registered, if the server registers none itself")
	cmd.Flags().IntVar(&client.CallbackPort, "oauth-callback-port", 0, "the port in that client's redirect address")
}

func mcpLogoutCommand() *cobra.Command {
	return &cobra.Command{
		Use:               "logout NAME",
		Short:             "Revoke and remove a server's tokens",
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: completeServers,
		RunE: withHost(func(ctx context.Context, cmd *cobra.Command, host *session.Host, args []string) error {
			return signOut(ctx, newInterview(cmd.OutOrStdout()), host, args[0])
		}),
	}
}

func signOut(ctx context.Context, user *interview, host *session.Host, name string) error {
	unrevoked, err := mcp.SignOut(ctx, host.Credentials(), name)
	switch {
	case err != nil:
	case unrevoked != nil:
		user.say("Signed out of %s. Its tokens may stay valid until you revoke them there, which could not be done from here: %v.", name, unrevoked)
	default:
		user.say("Signed out of %s, and revoked its tokens.", name)
	}
	return err
}

func signIn(ctx context.Context, user *interview, host *session.Host, spec mcp.Spec, openBrowser bool) error {
	cfg, _, err := host.Models()
	if err != nil {
		return err
	}
	name, place := spec.Name, cfg.CredentialStore
	if spec.URL == "" {
		var found bool
		if spec.MCPServer, found = cfg.MCPServers[name]; !found {
			return fmt.Errorf("config.toml has no MCP server %q; for a repository's or an editor's, give its --url", name)
		}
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
