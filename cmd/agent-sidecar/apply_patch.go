package main

import (
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"agent-sidecar/envs/local/hostfs"
	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/patch"
	"agent-sidecar/internal/sandbox"
	"agent-sidecar/internal/thread"
)

func applyPatchCommand() *cobra.Command {
	var dryRun bool
	cmd := &cobra.Command{
		Use:   "apply-patch [PATCH]",
		Short: "Apply a patch from stdin to the current folder, wholly or not at all",
		Example: `  agent-sidecar apply-patch <<'EOF'
  *** Begin Patch
  *** Update File: main.go
  @@ func main() {
  -	run()
  +	start()
  *** End Patch
  EOF`,
		Args: cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			input := cmd.InOrStdin()
			if len(args) == 1 {
				input = strings.NewReader(args[0])
			}
			text, err := io.ReadAll(io.LimitReader(input, patch.MaxSize+1))
			if err != nil {
				return err
			}
			files := hostfs.New(hostfs.JournalDir())
			err = applyPatch(files, string(text), dryRun, cmd.OutOrStdout())
			for _, repair := range files.Repairs() {
				fmt.Fprintln(cmd.ErrOrStderr(), "agent-sidecar:", repair)
			}
			return err
		},
	}
	cmd.Flags().BoolVar(&dryRun, "dry-run", false, "print the diff and change nothing")
	return cmd
}

func applyPatch(files *hostfs.FS, text string, dryRun bool, out io.Writer) error {
	parsed, err := patch.Parse(text)
	if err != nil {
		return err
	}
	if id := parsed.EnvironmentID; id != "" && id != thread.LocalID {
		return fmt.Errorf("the patch is for the machine %q, and apply-patch works only on this one; remove that line to apply it here", id)
	}
	dir, err := os.Getwd()
	if err != nil {
		return err
	}
	here := files.Read([]machine.Path{machine.Path(dir)}, 0, sandbox.Unconfined())[0]
	if here.Err != nil {
		return here.Err
	}
	cwd := here.Resolved
	set, err := parsed.Plan(cwd, files.Read(parsed.Paths(cwd), machine.MaxFileSize, sandbox.Unconfined()))
	if err != nil {
		return err
	}
	if dryRun {
		_, err = io.WriteString(out, set.Unified(cwd))
		return err
	}
	if err := files.Commit(set.Changes(), sandbox.Unconfined()); err != nil {
		return err
	}
	_, err = io.WriteString(out, set.Summary(cwd))
	return err
}
