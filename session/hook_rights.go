package session

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"agent-sidecar/envs"
	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/sandbox"
	"agent-sidecar/internal/thread"
	"agent-sidecar/session/hook"
	"agent-sidecar/session/settings"
	"agent-sidecar/session/tool"
)

const howToUnconfine = `"sandbox": false gives it all your rights, and with them any code of the workspace that it runs, such as a Makefile that the agent has edited.`

// isOwnLocal reports a hook of the user's that runs on their machine. Only such a hook can leave the sandbox.
func (r *hookRun) isOwnLocal() bool { return r.folder == nil && !r.Remote }

// runOwn runs a hook of the user's on their machine, with their rights.
func (r *hookRun) runOwn(ctx context.Context) (hook.Output, error) {
	t, host := r.step.turn, r.step.turn.session.host
	cwd := r.step.cwdOn(thread.LocalID)
	info, err := host.own.Info(ctx)
	if err != nil {
		return hook.Output{}, err
	}
	command := r.command(info, cwd)
	command.EnvPolicy = &machine.EnvPolicy{Inherit: "all", IgnoreDefaultExcludes: true, Exclude: t.Catalog.KeyVariables()}
	if err := r.avoidPlantedCode(ctx, command); err != nil {
		return hook.Output{}, err
	}
	if err := t.session.orchestrator.AllowOwnHook(ctx, r.gateTurn(), cwd, r.Script()); err != nil {
		return hook.Output{}, err
	}
	return r.converse(ctx, tool.Grant{Env: host.own, Profile: sandbox.Unconfined()}, command)
}

// avoidPlantedCode keeps a file in the workspace from standing in for jq, or for the json of python -c.
func (r *hookRun) avoidPlantedCode(ctx context.Context, command machine.Command) (err error) {
	if hook.CodeOf(r.Script(), command.Cwd, "/").InlinePython { // a script would lose the modules beside it
		command.Env["PYTHONSAFEPATH"] = "1"
	}
	command.Env["PATH"], err = r.step.turn.session.host.TrustedSearchPath(ctx)
	return err
}

// runConfined runs a hook as a command of the turn's would run, so what it changes is reviewed, undone and mirrored.
func (r *hookRun) runConfined(ctx context.Context) (out hook.Output, _ error) {
	st, t := r.step, r.step.turn
	env, place, err := r.findPlace(ctx)
	if err != nil {
		return out, err
	}
	r.inSandbox = place.Profile.Confines()
	command := r.command(place.Info, place.Cwd)
	if r.folder != nil {
		command = r.command(place.Info, r.folder.Dir)
		err = r.folder.Verify(ctx, t.onDisk(place), r.Hook)
	} else if r.isOwnLocal() && r.IsGuard() {
		err = r.avoidPlantedCode(ctx, command)
	}
	if err != nil {
		return out, err
	}
	command.EnvPolicy, command.Login, command.SecretRoots = place.Config.EnvPolicy, place.Config.LoginShell, place.Roots()
	action := tool.RunCommand{Place: place, Cwd: command.Cwd, Shell: command.Argv[0], Script: r.Script(), IsHook: true}
	grant, err := t.session.orchestrator.Confine(ctx, r.gateTurn(), env, action)
	if err != nil {
		return out, err
	}
	r.inSandbox = grant.Profile.Confines() // the user may have let it run on a machine that has none
	r.readOnly = !grant.Profile.Writes()
	if st.closing || t.Ctx.Err() != nil || !r.isSelected() {
		grant.Profile = unwatched(grant.Profile, place)
		return r.converse(ctx, grant, command)
	}
	call := &tool.Call{Watch: t.watchCommand}
	_, err = st.runPlan(ctx, call, tool.Plan{Action: action, Run: func(ctx context.Context, grant tool.Grant) (_ tool.Result, err error) {
		if grant.Writes {
			changes, err := call.Watch(ctx, grant, action)
			if err != nil {
				return tool.Result{}, err
			}
			r.changes, command.Watch = changes, changes.Watch()
		}
		out, err = r.converse(ctx, grant, command)
		return tool.Result{}, err
	}}, grant)
	return out, err
}

func (r *hookRun) isSelected() bool {
	return slices.Contains(r.step.turn.SelectedIDs(), r.environmentID)
}

// findPlace returns where a confined hook runs. The user's own also run while the thread works only elsewhere.
func (r *hookRun) findPlace(ctx context.Context) (_ envs.Environment, place *envs.Place, err error) {
	st, t := r.step, r.step.turn
	switch own := t.session.host.own; {
	case r.isOwnLocal() && !r.isSelected():
		info, err := own.Info(ctx)
		return own, t.Environments.Opened(&envs.Place{ID: thread.LocalID, Cwd: t.Workspace, Info: info, Files: own.Files()}, settings.Openings{}), err
	case st.closing:
		place, err = st.place(ctx, r.environmentID)
	default:
		place, err = st.Place(ctx, r.environmentID)
	}
	return t.Environments.Environment(r.environmentID), place, err
}

// checkHindrance corrects the answer of a hook that the sandbox seems to have spoilt. Most were written without one in mind.
func (r *hookRun) checkHindrance(out hook.Output, answer hook.Answer, failure error) (hook.Answer, error) {
	dirs := r.step.turn.session.host.dirs
	denial, isHidden := hook.Denial(out.Stderr, dirs.Config, dirs.State)
	if r.isOwnLocal() {
		switch {
		case isHidden:
			r.explain(fmt.Sprintf("runs in the sandbox, which hides agent-sidecar's own files (%.300s). Scripts and their settings can be read in %s",
				denial, filepath.Join(dirs.Config, "hooks")))
		case denial != "":
			r.explain(fmt.Sprintf("runs in the sandbox, which seems to have blocked it (%.300s)", denial))
		case failure != nil:
			r.explain("has failed, perhaps because it is held to the sandbox, with the rights and variables of the agent's commands")
		}
	}
	if denial == "" || failure != nil {
		return answer, failure
	}
	blocked := fmt.Errorf("the sandbox seems to have blocked it: %.300s", denial)
	sendsBack := answer.Decision == hook.Block && (r.Event == hook.Stop || r.Event == hook.SubagentStop)
	switch {
	case sendsBack && (isHidden || r.readOnly || sandbox.SaysReadOnly(denial)): // make exits with 2, and the model can mend none of these
		return hook.Answer{}, blocked
	case r.isOwnLocal() && answer.Decision < hook.Block: // or a guard that cannot read its rules would pass everything
		return answer, blocked
	default:
		return answer, nil
	}
}

// explain tells the user, once in a thread, what confinement has done to a hook, and how to lift it if they can.
func (r *hookRun) explain(what string) {
	s := r.step.turn.session.top()
	kind, _, _ := strings.Cut(what, "(") // the details differ from run to run
	if !s.warned.first(r.Describe() + kind) {
		return
	}
	message := fmt.Sprintf("The %s hook `%s` %s.", r.Event, r.name(), what)
	if r.isOwnLocal() {
		message += fmt.Sprintf(" In %s, %s", r.Source, howToUnconfine)
	}
	s.warn(message)
}
