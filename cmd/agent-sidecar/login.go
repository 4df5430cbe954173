package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"

	"github.com/spf13/cobra"

	"agent-sidecar/cmd/internal/program"
	"agent-sidecar/internal/thread"
	"agent-sidecar/session"
	"agent-sidecar/session/config"
	"agent-sidecar/session/credential"
	"agent-sidecar/session/model"
)

func loginCommand() *cobra.Command {
	var setup thread.ModelSetup
	var status bool
	cmd := &cobra.Command{
		Use:   "login [PROVIDER]",
		Short: "Choose a model provider, and store its key for every client",
		Long: `Choose a provider and a model for new threads, try them, and store the key for every client.
The key is asked for, or read from a pipe. The trial costs a few tokens.`,
		Example: `  agent-sidecar login
  pass show anthropic | agent-sidecar login anthropic
  agent-sidecar login mine --base-url http://127.0.0.1:8080/v1 --model some-model`,
		Args: cobra.MaximumNArgs(1),
		RunE: withHost(func(ctx context.Context, cmd *cobra.Command, host *session.Host, args []string) error {
			if status {
				return listKeys(cmd, host)
			}
			setup.Provider = strings.Join(args, "")
			return (&login{interview: newInterview(cmd.ErrOrStderr()), host: host, setup: setup}).run(ctx)
		}),
	}
	cmd.Flags().StringVarP(&setup.Model, "model", "m", "", "the model for new threads")
	cmd.Flags().StringVar(&setup.BaseURL, "base-url", "", "the address of a provider that is not built in")
	choiceFlag(cmd, &setup.WireAPI, "wire-api", "its format, by default chat", model.Responses, model.Chat, model.Anthropic)
	cmd.Flags().BoolVar(&status, "status", false, "only list the providers that have a key, and where it comes from")
	return cmd
}

func logoutCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "logout [PROVIDER]",
		Short: "Remove the stored key of a model provider, or of all",
		Args:  cobra.MaximumNArgs(1),
		RunE: withHost(func(_ context.Context, cmd *cobra.Command, host *session.Host, args []string) error {
			forgotten, err := host.Credentials().Forget(credential.Provider, strings.Join(args, ""))
			if err != nil {
				return err
			} else if len(forgotten) == 0 {
				return errors.New("no such key is stored; see agent-sidecar login --status")
			}
			for _, id := range forgotten {
				fmt.Fprintf(cmd.OutOrStdout(), "Removed the key of %s. It stays valid until you revoke it there.\n", id.Name)
			}
			return nil
		}),
	}
}

// withHost runs a command beside a Host of its own, until it is interrupted.
func withHost(run func(context.Context, *cobra.Command, *session.Host, []string) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		dirs, err := config.FindDirs()
		if err != nil {
			return err
		}
		host := session.NewHost(dirs, slog.New(slog.DiscardHandler))
		defer host.Close()
		ctx, stop := program.UntilInterrupted(cmd.Context())
		defer stop()
		if err = run(ctx, cmd, host, args); ctx.Err() != nil {
			return exitStatus(statusInterrupted)
		}
		return err
	}
}

func listKeys(cmd *cobra.Command, host *session.Host) error {
	_, catalog, err := host.Models()
	if err != nil {
		return err
	}
	stored, err := host.Credentials().Read()
	if err != nil {
		return err
	}
	var lines []string
	for _, id := range catalog.IDs() {
		if source := catalog.OwnKeySource(id); source != "" {
			lines = append(lines, id+": "+source)
		}
	}
	for _, id := range stored.IDs(credential.Provider) {
		lines = append(lines, id.Name+": stored, for "+id.Address)
	}
	if len(lines) == 0 {
		return errors.New("no provider has a key; run agent-sidecar login")
	}
	newInterview(cmd.OutOrStdout()).say("%s", strings.Join(lines, "\n"))
	return nil
}

// A login fills in a setup, with the same trial and the same store as the editors have.
type login struct {
	*interview
	host    *session.Host
	catalog *model.Catalog
	setup   thread.ModelSetup
	key     string
}

func (l *login) run(ctx context.Context) error {
	cfg, catalog, err := l.host.Models()
	if err != nil {
		return err
	}
	l.catalog = catalog
	if err := l.chooseProvider(ctx); err != nil {
		return err
	}
	if err := l.askForKey(ctx); err != nil {
		return err
	}
	// The model in config.toml stays if it is this provider's, or was only waiting for this key.
	if provider, name := catalog.Choose(cfg.Provider, cfg.Model); provider == l.setup.Provider || provider == "" && model.IsOfVendor(name, l.setup.Provider) {
		l.setup.Model = cmp.Or(l.setup.Model, name)
	}
	if err := l.chooseModel(ctx); err != nil {
		return fmt.Errorf("nothing was stored: %w", err)
	}
	l.say("Trying %s…", l.setup.Model)
	if _, err := l.host.CheckModel(ctx, l.setup, l.key); err != nil {
		return fmt.Errorf("nothing was stored: %w", err)
	}
	place, err := l.host.SaveModel(l.setup, l.key)
	if err != nil {
		return err
	}
	if l.key != "" {
		l.say("The key for %s is %s.", catalog.Address(l.setup), describePlace(l.host, place))
		if source := catalog.OwnKeySource(l.setup.Provider); source != "" {
			l.say("Wherever it is set, %s still comes first.", source)
		}
	}
	l.say("New threads use the model %s, from the provider %s.", l.setup.Model, l.setup.Provider)
	return nil
}

func describePlace(host *session.Host, place credential.Place) string {
	if place == credential.Keyring {
		return "stored under the protection of your keyring"
	}
	return "stored in " + host.Credentials().Path() + ", which only you can read"
}

func (l *login) chooseProvider(ctx context.Context) (err error) {
	s := &l.setup
	if s.Provider == "" {
		if s.Provider, err = l.choose(ctx, "Provider (a number, or a new name for a server of your own)", "the provider's name", l.catalog.IDs()); err != nil {
			return err
		}
	}
	unknown := l.catalog.CheckProvider(s.Provider)
	switch {
	case unknown == nil && !l.catalog.NeedsAddress(s.Provider) && s.BaseURL+s.WireAPI != "":
		return fmt.Errorf("%s has its address and format already; for another server, choose another name", s.Provider)
	case unknown == nil && !l.catalog.NeedsAddress(s.Provider):
		return nil
	case unknown != nil:
		s.WireAPI = cmp.Or(s.WireAPI, model.Chat)
	}
	if s.BaseURL == "" {
		if s.BaseURL, err = l.ask(ctx, "Its address, up to and including /v1", "--base-url, or one of "+strings.Join(l.catalog.IDs(), ", ")); err != nil {
			return err
		}
	}
	if l.catalog.Address(*s) == "" {
		return errors.New("the address must be such as https://example.com/v1")
	}
	return nil
}

func (l *login) askForKey(ctx context.Context) (err error) {
	question := "API key for " + l.catalog.Address(l.setup)
	_, variable := l.catalog.Describe(l.setup.Provider)
	if variable == "" {
		question += ", if it needs one"
	}
	if l.key, err = l.askSecret(ctx, question); err == nil && l.key == "" && variable != "" {
		return errors.New("no key was given; type it, or pipe it in")
	}
	return err
}

// chooseModel asks only if neither the user nor the provider's preset has named one.
func (l *login) chooseModel(ctx context.Context) error {
	if _, l.setup.Model = l.catalog.Choose(l.setup.Provider, l.setup.Model); l.setup.Model != "" {
		return nil
	}
	models, err := l.host.CheckModel(ctx, l.setup, l.key)
	if err != nil {
		return err
	}
	var names []string
	for _, listed := range models {
		names = append(names, listed.Name)
	}
	if len(names) == 1 {
		l.setup.Model = names[0]
		return nil
	}
	question := "Model (a number or a name)"
	if len(names) == 0 {
		question = "Model (its name, as the server lists none)"
	}
	l.setup.Model, err = l.choose(ctx, question, "--model", names)
	return err
}
