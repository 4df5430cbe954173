package main

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"agent-sidecar/envs/discover"
	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/termtext"
)

func envAddCommand() *cobra.Command {
	var entry discover.Entry
	var noCheck, everywhere, mirror bool
	cmd := &cobra.Command{
		Use:   "add ID [flags] [-- PROGRAM [ARG...]]",
		Short: "Add a machine to environments.toml, and check it",
		Long: "Add a machine to environments.toml, and check it. With no other route, ID is also its ssh host.\n" +
			"In a project, the machine and its workdir are for that project, as with env use.",
		Example: `  agent-sidecar env add devbox
  agent-sidecar env add prod --ssh deploy@prod.example.com --sandbox-mode read-only
  agent-sidecar env add gpu --url wss://gpu.example.com:7070 --token-file ~/.secrets/gpu
  agent-sidecar env add web --container web
  agent-sidecar env add db --ssh devbox --container postgres --user postgres
  agent-sidecar env add api --pod api-0 --namespace staging
  agent-sidecar env add vm -- limactl shell default agent-sidecar exec-server`,
		Args: cobra.MinimumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) > 1 && cmd.ArgsLenAtDash() != 1 {
				return errors.New("give one ID, and put -- before a program; for an ssh host, use --ssh")
			}
			for _, name := range []string{"ssh", "container", "pod", "engine", "user", "namespace", "context"} {
				if flag := cmd.Flag(name); flag.Changed && flag.Value.String() == "" { // an unset shell variable must not stand for another place
					return fmt.Errorf("--%s is empty", name)
				}
			}
			if err := completeEntry(&entry, args[0], args[1:]); err != nil {
				return err
			}
			if err := addMachine(cmd, discover.Newcomer{Entry: entry, Mirror: mirror, Everywhere: everywhere, Unseen: noCheck}); err != nil {
				return err
			}
			if noCheck {
				return nil
			}
			return checkEnvironments(cmd, []string{entry.ID}, false)
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&entry.SSH, "ssh", "", "reach it by ssh to this `host`")
	flags.StringArrayVar(&entry.SSHArgs, "ssh-arg", nil, "an `argument` for ssh, such as --ssh-arg=-p2222; repeatable")
	flags.StringVar(&entry.Container, "container", "", "work in the container of this `name`, here, behind --ssh or in --pod")
	flags.StringVar(&entry.Engine, "engine", "", "the container's `engine`: docker or podman (default: the one that has it)")
	flags.StringVar(&entry.User, "user", "", "the `user` to be in the container, as NAME, UID or UID:GID (default: its own)")
	flags.StringVar(&entry.Pod, "pod", "", "work in the Kubernetes pod of this `name`")
	flags.StringVar(&entry.Namespace, "namespace", "", "the pod's `namespace` (default: the context's)")
	flags.StringVar(&entry.Context, "context", "", "the `context` of kubectl or Docker (default: the current one)")
	flags.StringVar(&entry.URL, "url", "", "reach it at this ws:// or wss:// `address`")
	flags.StringVar(&entry.Rendezvous, "rendezvous", "", "reach it through the rendezvous at this `address`")
	flags.StringVar(&entry.RendezvousID, "rendezvous-id", "", "its `id` at the rendezvous (default ID)")
	flags.StringVar(&entry.ExecutorKey, "executor-public-key", "", "the `fingerprint` that its executor must have, or any (default: the first that is seen)")
	flags.StringVar(&entry.TokenFile, "token-file", "", "the `file` with the bearer token")
	flags.StringVar(&entry.CAFile, "tls-ca-file", "", "trust only the certificates in this `file`")
	flags.StringVar(&entry.Workdir, "workdir", "", "the `folder` to work in there; quote a ~")
	flags.StringVar((*string)(&entry.SandboxMode), "sandbox-mode", "", "its own `mode`: read-only, workspace-write or danger-full-access")
	flags.BoolVar(&mirror, "mirror", false, "keep the folder there equal to this project's")
	flags.BoolVar(&everywhere, "everywhere", false, "select it, with the same workdir, also outside this project")
	flags.BoolVar(&noCheck, "no-check", false, "do not connect")
	return cmd
}

func addMachine(cmd *cobra.Command, newcomer discover.Newcomer) error {
	return inProject(cmd, func(ctx context.Context, pool *discover.Pool, cwd machine.Path) (string, error) {
		newcomer.From = cwd
		use, report, err := pool.Enrol(ctx, newcomer)
		switch {
		case err != nil:
			return "", err
		case use == nil && newcomer.Workdir == "":
			return report + "\nTo give a project a folder there, run this in the project: agent-sidecar env use " + newcomer.ID, nil
		case use == nil:
			return report, nil
		}
		fmt.Fprintln(cmd.OutOrStdout(), termtext.Visible(report))
		if report, err = pool.Assign(ctx, *use); err != nil {
			return "", fmt.Errorf("%w\nThis project does not use %s yet. Once that is mended, run: agent-sidecar env use %[2]s", err, newcomer.ID)
		}
		return report, nil
	})
}

func completeEntry(entry *discover.Entry, id string, program []string) (err error) {
	entry.ID = id
	paths := []*string{&entry.TokenFile, &entry.CAFile}
	if len(program) > 0 {
		entry.Program, entry.Args = program[0], program[1:]
		if strings.Contains(entry.Program, "/") {
			paths = append(paths, &entry.Program)
		}
	}
	// In the file, a relative path would start from the file's folder.
	for _, path := range paths {
		if *path != "" && !strings.HasPrefix(*path, "~") && err == nil {
			*path, err = filepath.Abs(*path)
		}
	}
	return err
}
