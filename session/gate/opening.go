package gate

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"agent-sidecar/envs"
	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/sandbox"
	"agent-sidecar/internal/thread"
	"agent-sidecar/session/settings"
	"agent-sidecar/session/tool"
)

// An opening makes a part of a repository writable inside the sandbox, for the rest of the thread.
type opening struct {
	*repository
	git  bool // its git folders, less their config and hooks
	root bool // its working tree, which joins the workspace
}

func (op opening) folders() (folders settings.Openings) {
	if op.git {
		folders.GitDirs = op.gitDirs
	}
	if op.root {
		folders.Roots = []machine.Path{op.top}
	}
	return folders
}

// Opened returns one of the turn's places with the folders that the user has opened to the thread.
func (o *Orchestrator) Opened(t *Turn, place *envs.Place) *envs.Place {
	folders := o.openFolders(t, place)
	if len(folders.Roots)+len(folders.GitDirs) == 0 {
		return place
	}
	return t.Environments.Opened(place, folders)
}

// openedToPatches leaves out the git folders, which are opened to commands only.
func (o *Orchestrator) openedToPatches(t *Turn, place *envs.Place) *envs.Place {
	return t.Environments.Opened(place, settings.Openings{Roots: o.openFolders(t, place).Roots})
}

func (o *Orchestrator) openFolders(t *Turn, place *envs.Place) (folders settings.Openings) {
	on := t.Machine(place.ID)
	o.mu.Lock()
	defer o.mu.Unlock()
	for grant := range o.granted {
		switch {
		case grant.machine != on:
		case grant.kind == thread.GitApproval:
			folders.GitDirs = append(folders.GitDirs, machine.Path(grant.subject))
		case grant.kind == thread.FolderApproval:
			folders.Roots = append(folders.Roots, machine.Path(grant.subject))
		}
	}
	slices.Sort(folders.Roots) // the model is told of them, and again whenever that text changes
	slices.Sort(folders.GitDirs)
	return folders
}

// after returns the place as it would be with an opening.
func (o *Orchestrator) after(t *Turn, place *envs.Place, op opening) *envs.Place {
	held, wanted := o.openFolders(t, place), op.folders()
	return t.Environments.Opened(place, settings.Openings{Roots: append(held.Roots, wanted.Roots...), GitDirs: append(held.GitDirs, wanted.GitDirs...)})
}

// suffices reports whether an opening may be offered, and would make the paths writable.
// The settings have the last word: a read-only sandbox, or an owner's roots, stay as they are.
func (o *Orchestrator) suffices(t *Turn, place *envs.Place, op opening, paths ...machine.Path) bool {
	if op.holdsHome(place.Info) || op.root && !op.holdsRoot(place) {
		return false
	}
	after := o.after(t, place, op)
	return (!op.git || op.canCommit(after)) && (!op.root || op.canWrite(after, op.top)) &&
		!slices.ContainsFunc(paths, func(path machine.Path) bool { return !op.canWrite(after, path) })
}

// askToOpen asks for an opening. The question has what the action itself shows, and because says why it is needed.
func (o *Orchestrator) askToOpen(ctx context.Context, t *Turn, op opening, question thread.Approval, because string) error {
	p := &approvalRequest{turn: t, confined: true, lasting: true, judge: func() decision { return needsApproval(because + ". " + op.explain()) }}
	on, folders := t.Machine(question.EnvironmentID), op.folders()
	for _, dir := range folders.GitDirs {
		p.grants = append(p.grants, threadGrant{kind: thread.GitApproval, machine: on, subject: string(dir)})
	}
	for _, dir := range folders.Roots {
		p.grants = append(p.grants, threadGrant{kind: thread.FolderApproval, machine: on, subject: string(dir)})
	}
	question.Kind, question.Title = thread.FolderApproval, "Let the agent change files in all of"
	if op.git && op.root {
		question.Kind, question.Title = thread.GitApproval, "Let commands change the files and the git history of"
	} else if op.git {
		question.Kind, question.Title = thread.GitApproval, "Let commands change the git history of"
	}
	question.Title += fmt.Sprintf(" %s on %s, for the rest of this thread?", op.top, question.EnvironmentID)
	p.question, p.subject = question, joinPaths(slices.Concat(folders.GitDirs, folders.Roots), "\n")

	answer, err := o.settle(ctx, p)
	if answer.Decision == thread.Decline && !op.git {
		o.mu.Lock()
		o.declinedRoots[machineFolder{on, op.top}] = true
		o.mu.Unlock()
	}
	return err
}

func (op opening) explain() string {
	var sentences []string
	if op.git {
		sentences = append(sentences, fmt.Sprintf("Sandboxed commands could then stage, commit, branch and stash, by writing %s, which undo does not cover. "+
			"Git's hooks, and all in its config that can run a program, stay protected, and destructive commands still ask.", joinPaths(op.gitDirs, " and ")))
	}
	if op.root {
		sentences = append(sentences, fmt.Sprintf("%s would join the workspace, with review and undo.", op.top))
	}
	return strings.Join(sentences, " ")
}

func joinPaths(paths []machine.Path, separator string) string {
	names := make([]string, len(paths))
	for i, path := range paths {
		names[i] = string(path)
	}
	return strings.Join(names, separator)
}

// rootDeclined lets a user who wants no wider workspace go back to deciding on each command and file.
func (o *Orchestrator) rootDeclined(t *Turn, place *envs.Place, r *repository) bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.declinedRoots[machineFolder{t.Machine(place.ID), r.top}]
}

// openForPatch offers the cwd's repository as a root if that is all that a patch lacks.
// It returns the place under which the patch is then judged.
func (o *Orchestrator) openForPatch(ctx context.Context, t *Turn, itemID string, a tool.EditFiles) (*envs.Place, error) {
	if a.ByUser {
		return a.Place, nil
	}
	place := o.openedToPatches(t, a.Place)
	outside := slices.IndexFunc(a.Changes, func(change thread.FileChange) bool { return place.Profile.CheckWrite(change.URI) != nil })
	if outside < 0 || !place.Profile.Writes() || t.Settings.ApprovalPolicy != thread.OnRequest {
		return place, nil
	}
	r, err := finderAt(t, place).find(ctx, place.Cwd)
	if err != nil {
		return nil, err
	}
	op := opening{repository: r, root: true}
	if r == nil || slices.ContainsFunc(a.Paths, func(path machine.Path) bool { return sandbox.InsideGit(string(path)) }) {
		return place, nil
	}
	if r.canWrite(place, r.top) || o.rootDeclined(t, place, r) || !o.suffices(t, place, op, a.Paths...) ||
		!slices.ContainsFunc(a.Paths, func(path machine.Path) bool { return !r.canWrite(place, path) }) {
		return place, nil
	}
	question := thread.Approval{ItemID: itemID, EnvironmentID: place.ID, Cwd: place.Cwd, Command: joinPaths(a.Paths, "\n")}
	err = o.askToOpen(ctx, t, op, question, "a patch of these files reaches outside the workspace, but not outside its repository")
	return o.openedToPatches(t, place), err
}
