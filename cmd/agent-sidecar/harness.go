package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"agent-sidecar/cmd/internal/program"
	"agent-sidecar/editors/console"
	"agent-sidecar/editors/harness"
	"agent-sidecar/internal/termtext"
)

const scenarioTimeout = 2 * time.Minute

func harnessCommand() *cobra.Command {
	var (
		serve, verbose, keep bool
		timeout              time.Duration
	)
	cmd := &cobra.Command{
		Use:   "harness SCENARIO...",
		Short: "Play scripted scenarios against a real sidecar, and check them",
		Example: `  agent-sidecar demo --print > my.toml
  agent-sidecar harness --verbose my.toml
  agent-sidecar harness scenarios/
  agent-sidecar harness --serve my.toml    # for an editor plugin's tests`,
		Args:              cobra.MinimumNArgs(1),
		ValidArgsFunction: cobra.FixedCompletions([]string{"toml"}, cobra.ShellCompDirectiveFilterFileExt),
		RunE: func(cmd *cobra.Command, args []string) error {
			scenarios, err := loadScenarios(args)
			if err != nil {
				return err
			}
			options := harness.Options{Stderr: cmd.ErrOrStderr(), Keep: keep}
			if options.Program, err = os.Executable(); err != nil {
				return err
			}
			ctx, stop := program.UntilInterrupted(cmd.Context())
			defer stop()
			if serve {
				if len(scenarios) != 1 {
					return errors.New("--serve takes one scenario")
				}
				return scenarios[0].Serve(ctx, options, os.Stdin, os.Stdout)
			}
			var result error
			for _, scenario := range scenarios {
				if verbose {
					options.Console = console.New(cmd.OutOrStdout())
				}
				if !playScenario(ctx, scenario, options, timeout, cmd.OutOrStdout()) {
					result = exitStatus(1)
				}
				if ctx.Err() != nil {
					return exitStatus(1)
				}
			}
			return result
		},
	}
	cmd.Flags().BoolVar(&serve, "serve", false, "set the scenario up for another editor, and serve until stdin closes")
	cmd.Flags().BoolVarP(&verbose, "verbose", "v", false, "show the turns")
	cmd.Flags().BoolVar(&keep, "keep", false, "leave the scratch folders")
	cmd.Flags().DurationVar(&timeout, "timeout", scenarioTimeout, "the longest that one scenario may take")
	return cmd
}

func loadScenarios(paths []string) ([]*harness.Scenario, error) {
	var scenarios []*harness.Scenario
	for _, path := range paths {
		files := []string{path}
		if entries, err := os.ReadDir(path); err == nil {
			files = nil
			for _, entry := range entries {
				if strings.HasSuffix(entry.Name(), ".toml") {
					files = append(files, filepath.Join(path, entry.Name()))
				}
			}
		}
		if len(files) == 0 {
			return nil, fmt.Errorf("%s holds no .toml file", path)
		}
		for _, file := range files {
			scenario, err := harness.Load(file)
			if err != nil {
				return nil, err
			}
			scenarios = append(scenarios, scenario)
		}
	}
	return scenarios, nil
}

// playScenario prints how a scenario went, and reports whether it passed.
func playScenario(ctx context.Context, scenario *harness.Scenario, options harness.Options, timeout time.Duration, out io.Writer) bool {
	ctx, cancel := context.WithTimeoutCause(ctx, timeout, fmt.Errorf("it took longer than %s", timeout))
	defer cancel()
	report, err := scenario.Play(ctx, options)
	passed := err == nil && len(report.Misses) == 0

	var text strings.Builder
	if options.Console != nil {
		text.WriteString("\n")
	}
	if passed {
		fmt.Fprintf(&text, "ok   %s (%d checks)\n", scenario.Name, report.Checks)
	} else {
		fmt.Fprintf(&text, "FAIL %s\n", scenario.Name)
	}
	for _, miss := range report.Misses {
		fmt.Fprintf(&text, "  %s\n    expected: %s\n    actual:   %s\n", miss.Where, miss.Expected, miss.Actual)
	}
	if err != nil {
		fmt.Fprintf(&text, "  %v\n", err)
	}
	fmt.Fprint(out, termtext.Visible(text.String()))
	return passed
}
