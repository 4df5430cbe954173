package tool

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"agent-sidecar/envs"
	"agent-sidecar/envs/transfer"
	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/secret"
	"agent-sidecar/internal/thread"
	"agent-sidecar/session/feed"
)

//go:embed copy_files.md
var copyFilesDescription string

const (
	progressInterval = 500 * time.Millisecond
	maxNamedSecrets  = 10
)

type copyFilesParams struct {
	Source      string `json:"source"      jsonschema:"ID:PATH, such as devbox:build/app. The path starts from that machine's cwd."`
	Destination string `json:"destination" jsonschema:"ID:PATH, the new name of the file or folder."`
}

func copyFiles() *Tool {
	t := define("copy_files", copyFilesDescription, func(ctx context.Context, call *Call, p copyFilesParams) (Plan, error) {
		what := p.Source + " to " + p.Destination
		item := call.Card.Show(thread.Item{Type: thread.ToolUse, Tool: &thread.ToolCall{Name: call.Name, Title: "Copy " + what, Arguments: call.Arguments}})
		action, leftOut, err := prepareCopy(ctx, call, p)
		if err != nil {
			return Plan{}, uncopied(err)
		}
		return Plan{Action: action, Run: func(ctx context.Context, grant Grant) (Result, error) {
			plan := action.Plan
			defer retitle(item, "Copy "+what)
			news, err := call.WatchCopy(ctx, grant, action, func(granted *transfer.Plan) error {
				return granted.Run(ctx, showProgress(item, what, transfer.Size(plan.Entries)))
			})
			if err != nil {
				return Result{Text: news}, uncopied(err)
			}
			return Result{Text: fmt.Sprintf("Copied %s to %s: %s.\n", plan.From, plan.To, plan.Summary()) + leftOut + news}, nil
		}}, nil
	})
	t.Alone = always
	return t
}

// prepareCopy also returns what the model should know of the files that stay behind.
func prepareCopy(ctx context.Context, call *Call, p copyFilesParams) (action CopyFiles, leftOut string, err error) {
	_, from, err := copyEnd(ctx, call, p.Source)
	if err != nil {
		return action, "", err
	}
	place, to, err := copyEnd(ctx, call, p.Destination)
	if err != nil {
		return action, "", err
	}
	plan, err := transfer.Prepare(ctx, from, to)
	if err != nil {
		return action, "", err
	}
	action = CopyFiles{Place: place, Plan: plan}
	if from.Machine.ID() != to.Machine.ID() {
		action.Secret = plan.Entries[0].Kind == transfer.File && (secret.HoldsSecrets(string(from.Path)) || secret.HoldsSecrets(string(plan.From.Path)))
		leftOut = leaveSecrets(plan)
	}
	leftOut += plan.LeftOut(transfer.Link) + plan.LeftOut(transfer.Special)
	if plan.Hidden > 0 {
		leftOut += fmt.Sprintf("Left out, because the sandbox hides them: %d of its files and folders.\n", plan.Hidden)
	}
	action.Roots, err = resolvedRoots(ctx, place, plan.To.Path)
	return action, leftOut, err
}

func copyEnd(ctx context.Context, call *Call, name string) (*envs.Place, transfer.End, error) {
	id, path, ok := transfer.SplitName(name)
	if !ok {
		return nil, transfer.End{}, fmt.Errorf("%q names no machine; write ID:PATH, such as local:%s", name, name)
	}
	place, err := call.Step.Place(ctx, id)
	if err != nil {
		return nil, transfer.End{}, err
	}
	return place, transfer.End{Machine: call.Streams(place.ID), Path: place.Resolve(path), Profile: place.Profile}, nil
}

// leaveSecrets takes the secret files out of a folder's copy, and says which.
func leaveSecrets(plan *transfer.Plan) string {
	var names []string
	plan.Entries = slices.DeleteFunc(plan.Entries, func(e transfer.Entry) bool {
		isSecret := e.Kind == transfer.File && e.Name != transfer.Top && secret.HoldsSecrets(string(e.Name))
		if isSecret {
			names = append(names, strconv.Quote(string(e.Name)))
		}
		return isSecret
	})
	if len(names) == 0 {
		return ""
	} else if more := len(names) - maxNamedSecrets; more > 0 {
		names = append(names[:maxNamedSecrets], fmt.Sprintf("and %d more", more))
	}
	return "Left out, because they may hold secrets: " + strings.Join(names, ", ") + ". To ask the user for one, copy it by name.\n"
}

// resolvedRoots asks the machine only if a link might lead from a root to path.
func resolvedRoots(ctx context.Context, place *envs.Place, path machine.Path) ([]machine.Path, error) {
	roots := place.Roots()
	if slices.ContainsFunc(roots, func(root machine.Path) bool { return root.Contains(path) }) {
		return roots, nil
	}
	files, err := place.Files.Read(ctx, roots, 0, place.Profile)
	for i, file := range files {
		if file.Err == nil {
			roots[i] = file.Resolved
		}
	}
	return roots, err
}

// showProgress keeps an item's title up to date, once the copy has taken a while.
func showProgress(item *feed.Item, what string, size int64) func(sent int64) {
	shownAt := time.Now()
	return func(sent int64) {
		if size > 0 && time.Since(shownAt) >= progressInterval {
			shownAt = time.Now()
			retitle(item, fmt.Sprintf("Copying, %d%% of %s: %s", 100*sent/size, transfer.Bytes(size), what))
		}
	}
}

func retitle(item *feed.Item, title string) {
	item.Update(func(it *thread.Item) {
		call := *it.Tool // earlier events still point to it
		call.Title, it.Tool = title, &call
	})
}

// uncopied adds to a copy's failure how the destination stands.
func uncopied(err error) error {
	if errors.Is(err, machine.ErrUncertain) {
		return fmt.Errorf("%w\nLook at the destination before you copy again", err)
	}
	return fmt.Errorf("%w\nNothing was copied", err)
}
