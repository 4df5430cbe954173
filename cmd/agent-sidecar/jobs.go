package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"
	"text/tabwriter"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/spf13/cobra"

	"agent-sidecar/envs"
	"agent-sidecar/envs/job"
	"agent-sidecar/internal/termtext"
	"agent-sidecar/session/rollout"
)

// shortID is how much of an id a table shows.
const shortID = 8

func jobsCommand() *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "jobs",
		Short: "List, follow and stop detached commands, on all machines",
		Long: `Without a subcommand, list the detached commands of all machines, running or lately ended.
A JOB is an id or enough of its start. With MACHINE: before it, no other machine is dialled.`,
		Example: `  agent-sidecar jobs
  agent-sidecar jobs attach 3fa9
  agent-sidecar jobs stop devbox:3fa9`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return withMachines(cmd.Context(), nil, func(ctx context.Context, m machines) error {
				jobs, unreached := listJobs(ctx, m.manager, m.manager.IDs())
				switch {
				case asJSON:
					return errors.Join(json.MarshalEncode(jsontext.NewEncoder(cmd.OutOrStdout()), map[string][]listedJob{"jobs": jobs}), unreached)
				case len(jobs) == 0 && unreached == nil:
					cmd.PrintErrln("There are no jobs.")
				}
				return errors.Join(printJobs(cmd.OutOrStdout(), jobs), unreached)
			})
		},
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	cmd.AddCommand(jobsAttachCommand(), jobsStopCommand())
	return cmd
}

func jobsStopCommand() *cobra.Command {
	return &cobra.Command{
		Use:               "stop JOB...",
		Short:             "End jobs, with all that they have started",
		Args:              cobra.MinimumNArgs(1),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, args []string) error {
			return withMachines(cmd.Context(), nil, func(ctx context.Context, m machines) (failures error) {
				for _, name := range args {
					if name == "" || strings.HasSuffix(name, ":") { // an unset shell variable must not stand for whichever job runs
						failures = errors.Join(failures, fmt.Errorf("%q names no job; take an id from agent-sidecar jobs", name))
						continue
					}
					found, err := findJob(ctx, m.manager, name)
					if err == nil && !found.Running {
						cmd.PrintErrf("%s has ended already.\n", found.name())
					} else if err == nil {
						if err = job.Stop(ctx, found.machine, job.StopParams{ID: found.ID}); err == nil {
							cmd.PrintErrf("Stopped %s.\n", found.name())
						}
					}
					failures = errors.Join(failures, err)
				}
				return failures
			})
		},
	}
}

// A listedJob is a job whose EnvironmentID is the one that it was found under.
type listedJob struct {
	job.Record
	machine envs.Environment
}

func (j listedJob) name() string {
	return rollout.Printable(fmt.Sprintf("%s:%.*s", j.EnvironmentID, shortID, j.ID))
}

func (j listedJob) state() string {
	switch {
	case j.Running:
		return "running"
	case j.Stopped:
		return "stopped"
	case j.Exit == nil:
		return "lost"
	}
	return cmp.Or(j.Exit.Signal, fmt.Sprint("exit ", j.Exit.Code))
}

// listJobs returns what the machines that answer have. Its error names the others.
func listJobs(ctx context.Context, manager *envs.Manager, ids []string) (jobs []listedJob, unreached error) {
	records, failures := make([][]job.Record, len(ids)), make([]error, len(ids))
	var listing sync.WaitGroup
	for i, id := range ids {
		env, _ := manager.Environment(id)
		listing.Go(func() {
			var err error
			if records[i], err = job.List(ctx, env); err != nil && !errors.Is(err, errors.ErrUnsupported) { // such an executor has none
				failures[i] = fmt.Errorf("the jobs of %s are unknown: %w", id, err)
			}
		})
	}
	listing.Wait()
	for i, id := range ids {
		env, _ := manager.Environment(id)
		for _, record := range records[i] {
			found := listedJob{record, env}
			found.EnvironmentID = id
			// Two entries may lead to one account, and then list the same jobs.
			if twin := slices.IndexFunc(jobs, func(j listedJob) bool { return j.ID == record.ID }); twin < 0 {
				jobs = append(jobs, found)
			} else if record.EnvironmentID == id {
				jobs[twin] = found
			}
		}
	}
	return jobs, errors.Join(failures...)
}

func printJobs(out io.Writer, jobs []listedJob) error {
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	for i, j := range jobs {
		if i == 0 {
			fmt.Fprintln(table, "JOB\tSTATE\tSTARTED\tTHREAD\tCOMMAND")
		}
		fmt.Fprintf(table, "%s\t%s\t%s\t%.*s\t%.100s\n", j.name(), termtext.Visible(j.state()), j.StartedAt.Local().Format("2006-01-02 15:04"),
			shortID, rollout.Printable(j.ThreadID), rollout.Printable(j.Line))
	}
	return table.Flush()
}

// findJob returns the one job that a JOB names or, for "", the only one that runs.
func findJob(ctx context.Context, manager *envs.Manager, name string) (listedJob, error) {
	ids, prefix := manager.IDs(), name
	if id, rest, ok := strings.Cut(name, ":"); ok {
		if !slices.Contains(ids, id) {
			return listedJob{}, fmt.Errorf("there is no machine %q, only %q", id, ids)
		}
		ids, prefix = []string{id}, rest
	}
	jobs, unreached := listJobs(ctx, manager, ids)
	jobs = slices.DeleteFunc(jobs, func(j listedJob) bool { return !strings.HasPrefix(j.ID, prefix) || prefix == "" && !j.Running })
	switch {
	case len(jobs) > 1:
		return listedJob{}, fmt.Errorf("%d jobs fit %q; take an id from agent-sidecar jobs", len(jobs), name)
	case len(jobs) == 1 && (unreached == nil || len(prefix) >= shortID): // a shorter one may have been meant for another machine
		return jobs[0], nil
	case unreached != nil:
		return listedJob{}, fmt.Errorf("cannot tell which job is meant, so write MACHINE:JOB; %w", unreached)
	case prefix == "":
		return listedJob{}, errors.New("no job is running")
	}
	return listedJob{}, fmt.Errorf("there is no job %q; see agent-sidecar jobs", name)
}
