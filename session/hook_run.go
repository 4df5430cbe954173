package session

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"agent-sidecar/envs"
	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/patch"
	"agent-sidecar/internal/thread"
	"agent-sidecar/session/feed"
	"agent-sidecar/session/gate"
	"agent-sidecar/session/hook"
	"agent-sidecar/session/terminal"
	"agent-sidecar/session/tool"
)

// hookPatience is how long a hook may run before that is worth an item.
const hookPatience = 500 * time.Millisecond

// consult runs one hook, as often as the occasion calls for, and applies what it says to its own limits.
func (st *stepContext) consult(ctx context.Context, h boundHook, o occasion) (said hookOutcome) {
	var views []hook.View
	if o.call != nil {
		views = o.call.Views(h.Hook, st.on(ctx, o.environmentID).resolverOn(ctx, o.environmentID))
	} else if o.subject == "" || h.Matches(o.subject) {
		views = []hook.View{{}}
	}
	for i, view := range views {
		r := st.newHookRun(ctx, h, o, view)
		if h.Async && !r.confined { // what a confined one changes has to be part of the turn
			st.turn.session.workers.Go(func() {
				ctx, cancel := envs.Outlasting(st.turn.session.ctx, hook.MaxLinger)
				defer cancel()
				if _, err := r.run(ctx); err != nil {
					st.turn.session.warn(fmt.Sprintf("The %s failed: %v", r.title(), err))
				}
			})
			continue
		}
		one := r.runShown(ctx)
		if i > 0 && (one.decision == hook.Undecided) != (said.decision == hook.Undecided) && max(one.decision, said.decision) == hook.Allow {
			one.decision, said.decision = hook.Undecided, hook.Undecided // it has allowed only some of a patch's files
		}
		if said.merge(one); one.rewritten != "" {
			said.rewritten = one.rewritten
		}
		if said.blocks() && o.event != hook.PostToolUse || ctx.Err() != nil {
			break
		}
	}
	return said
}

// cwdOn returns the folder that the turn works in on a machine, as far as that is known.
func (st *stepContext) cwdOn(environmentID string) machine.Path {
	if place, known := st.turn.Environments.KnownPlace(environmentID); known {
		return place.Cwd
	} else if place, known := st.turn.top().Environments.KnownPlace(environmentID); known && !slices.Contains(st.turn.SelectedIDs(), environmentID) {
		return place.Cwd
	} else if s, err := st.environment(environmentID); err == nil && environmentID != thread.LocalID {
		return s.Cwd
	} else if err == nil {
		return cmp.Or(s.Cwd, st.turn.Workspace)
	}
	return st.turn.Workspace
}

// resolverOn waits for the machine, as the call would, since a guard has to see the real paths.
func (st *stepContext) resolverOn(ctx context.Context, environmentID string) func(string) machine.Path {
	return func(name string) machine.Path {
		if place, err := st.place(ctx, environmentID); err == nil {
			return place.Resolve(name)
		}
		return st.cwdOn(environmentID).Resolve(name)
	}
}

// A hookRun is one start of a hook.
type hookRun struct {
	boundHook
	// caller is the step that it is told about, and step the one that it runs in.
	caller, step *stepContext
	occasion     occasion
	view         hook.View

	environmentID string // where it runs
	// confined means that it has the rights of the turn's commands, and inSandbox that those are limited where it runs.
	confined, inSandbox bool
	readOnly            bool // that sandbox lets it write nothing
	changes             terminal.Changes
}

// newHookRun works out where a hook runs. Nobody can tell whether it goes on to run code that the
// agent has edited, so it gets the agent's rights unless the user has asked for their own.
func (st *stepContext) newHookRun(ctx context.Context, h boundHook, o occasion, view hook.View) *hookRun {
	r := &hookRun{boundHook: h, caller: st, occasion: o, view: view, environmentID: thread.LocalID, confined: true, changes: terminal.Unwatched{}}
	switch {
	case h.folder != nil:
		r.environmentID = h.folder.Machine.Environment
	case h.Remote:
		r.environmentID = o.environmentID
	default:
		r.confined = h.Sandbox == nil || *h.Sandbox
	}
	r.step = st.on(ctx, r.environmentID)
	return r
}

func (r *hookRun) title() string {
	return fmt.Sprintf("%s hook: %s", r.Event, r.name())
}

func (r *hookRun) name() string {
	return patch.Clip(strings.Join(strings.Fields(cmp.Or(r.Status, r.Script())), " "), 200)
}

// runShown gives the hook an item if it is slow, fails, objects or changes files. Any other would only be noise.
func (r *hookRun) runShown(ctx context.Context) hookOutcome {
	t := r.step.turn
	item := sync.OnceValue(func() *feed.Item {
		return t.show(thread.Item{Type: thread.ToolUse, EnvironmentID: r.environmentID, Tool: &thread.ToolCall{Name: "hook", Title: r.title(), Arguments: "{}"}})
	})
	slow := time.AfterFunc(hookPatience, func() {
		if !r.step.closing {
			item()
		}
	})
	answer, err := r.run(ctx)
	shown := !slow.Stop()
	if shown && r.Async {
		r.explain(`is "async", but the turn waits for it, so that undo covers what it changes`)
	}

	said := hookOutcome{decision: answer.Decision, reason: answer.Reason}
	if answer.Context != "" {
		said.context = append(said.context, answer.Context)
	}
	if err == nil && answer.Update != nil {
		said.rewritten, err = r.occasion.call.Rewrite(r.view, answer.Update)
	}
	if said.rewritten != "" && r.folder != nil && !r.occasion.call.StaysOnMachine() {
		said.rewritten, err = "", fmt.Errorf("a repository's hook cannot rewrite %s, which reaches beyond its machine", r.occasion.call.Name)
	}
	switch {
	case r.Async:
		said = hookOutcome{}
	case err != nil && r.BlocksOnFailure():
		said = hookOutcome{decision: hook.Block, reason: fmt.Sprintf("the hook failed, so it blocks (%v)", err)}
	case said.decision == hook.Allow && r.confined: // the agent or the repository may have written that answer
		said.decision = hook.Undecided
		if r.Event == hook.PermissionRequest || r.Event == hook.PreToolUse && t.Settings.ApprovalPolicy == thread.Untrusted {
			r.explain(`has answered "allow", which is ignored, because code in the workspace could have written that answer`)
		}
	}
	news := r.changes.News()
	if news != "" {
		said.context = append(said.context, "A hook ran. "+news)
	}
	if answer.Message != "" {
		t.tell(fmt.Sprintf("A %s hook says: %s", r.Event, answer.Message))
	}

	// A refusal of a call or a message is shown with that.
	objects := said.blocks() && !r.IsGuard()
	if r.step.closing && err != nil {
		t.session.warn(fmt.Sprintf("The %s failed: %v", r.title(), err))
	} else if !r.step.closing && (shown || err != nil && ctx.Err() == nil || objects || news != "" || said.rewritten != "") {
		item().Finish(func(it *thread.Item) {
			switch it.Text = news; {
			case ctx.Err() != nil:
				it.Status = thread.Interrupted
			case err != nil:
				it.Status, it.Error = thread.Failed, err.Error()
			case said.blocks():
				it.Status, it.Error = thread.Declined, said.reason
			case said.rewritten != "":
				it.Text = "It changed the call's arguments to " + patch.Clip(said.rewritten, shownResult)
			}
		})
	}
	return said
}

func (r *hookRun) run(ctx context.Context) (answer hook.Answer, err error) {
	var out hook.Output
	err = r.step.turn.guard(func() (err error) {
		if r.confined {
			out, err = r.runConfined(ctx)
		} else {
			out, err = r.runOwn(ctx)
		}
		return err
	})
	if err == nil {
		mask := r.step.turn.session.secrets.Mask
		if out.Stderr = mask(out.Stderr); !strings.HasPrefix(strings.TrimSpace(out.Stdout), "{") { // only a whole secret can be recognised
			out.Stdout = mask(out.Stdout)
		}
		answer, err = hook.Read(r.Event, out)
	}
	if !r.inSandbox || ctx.Err() != nil {
		return answer, err
	}
	return r.checkHindrance(out, answer, err)
}

func (r *hookRun) command(info machine.Info, cwd machine.Path) machine.Command {
	shell := "/bin/sh" // hooks are shared, so they are not written for zsh or fish
	if info.Shell.Name == "bash" {
		shell = info.Shell.Path
	}
	return machine.Command{Argv: []string{shell, "-c", r.Script()}, Cwd: cwd, PipeStdin: true, WholeTree: true, Env: map[string]string{
		"AGENT_SIDECAR": "1", "AGENT_SIDECAR_ENVIRONMENT_ID": r.occasion.environmentID, "CLAUDE_PROJECT_DIR": string(cwd),
	}}
}

func (r *hookRun) converse(ctx context.Context, grant tool.Grant, command machine.Command) (hook.Output, error) {
	s := r.step.turn.session
	ctx, cancel := context.WithTimeoutCause(ctx, r.Timeout(), fmt.Errorf("it did not end within its timeout of %v", r.Timeout()))
	defer cancel()
	input, err := r.input()
	var process envs.Process
	if err == nil {
		process, err = grant.Env.Start(ctx, command, grant.Profile.InThread(s.id))
	}
	if errors.Is(err, envs.ErrOutcomeUnknown) {
		r.changes.Lost()
		return hook.Output{}, err
	} else if err != nil {
		r.changes.Forget()
		return hook.Output{}, fmt.Errorf("it could not be started on %s: %w", r.environmentID, err)
	}
	observe := func(event machine.Event) {
		switch {
		case event.Dial != nil:
			go func() { _ = process.AnswerDial(ctx, event.Dial.ID, grant.Dial(ctx, *event.Dial)) }() // the hook may have gone
		case event.Secrets != nil:
			s.secrets.Learn(event.Secrets...)
		case event.TakenBack != nil:
			r.changes.TakenBack(event.TakenBack)
		}
	}
	out, err := hook.Converse(ctx, process, input, observe)
	if out.Exit != nil {
		r.changes.Exited(out.Exit.Checkpoint)
	} else {
		r.changes.Lost()
	}

	if r.confined || err != nil {
		cancel()
		hook.Reap(ctx, process, observe)
		return out, err
	}
	// The user's own may leave something running, such as a sound.
	s.workers.Go(func() {
		lingering, stop := envs.Outlasting(s.ctx, hook.MaxLinger)
		defer stop()
		hook.Reap(lingering, process, observe)
	})
	return out, nil
}

// input is what the hook reads. One that is confined learns no more secrets than the model does.
func (r *hookRun) input() ([]byte, error) {
	t, o := r.caller.turn, r.occasion
	dir, _ := t.session.host.store.Dir(t.session.id) // the id is our own
	input := map[string]any{
		"hook_event_name": string(o.event), "session_id": t.session.top().id, "turn_id": t.Ref.TurnID, "transcript_path": filepath.Join(dir, "log.jsonl"),
		"environment_id": o.environmentID, "cwd": string(r.caller.cwdOn(o.environmentID)), "model": t.Settings.Model, "permission_mode": t.permissionMode(),
	}
	if a := t.session.subagent; a != nil {
		input["agent_id"], input["agent_type"] = t.session.id, a.kindName()
	}
	maps.Copy(input, o.input)
	if o.call != nil {
		input["tool_name"], input["tool_input"], input["sidecar_tool_name"] = r.view.Name, r.view.Input, o.call.Name
	}
	if r.confined {
		return hook.Encode(input, t.session.secrets.Mask)
	}
	return hook.Encode(input, func(text string) string { return text })
}

// permissionMode is the peers' nearest name for the turn's settings.
func (t *turnContext) permissionMode() string {
	switch {
	case t.Planning():
		return "plan"
	case t.FullAccess():
		return "bypassPermissions"
	case t.Settings.ApprovalPolicy == thread.Never:
		return "dontAsk"
	default:
		return "default"
	}
}

// gateTurn is the turn that the hook is judged under. Once that is over, nobody can be asked.
func (r *hookRun) gateTurn() *gate.Turn {
	t := r.step.turn
	if t.Ctx.Err() == nil {
		return &t.Turn
	}
	over := t.Turn
	over.Ref.TurnID, over.Settings.ApprovalPolicy = "", thread.Never
	return &over
}
