package tool

import (
	"cmp"
	"context"
	_ "embed"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"agent-sidecar/envs"
	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/patch"
	"agent-sidecar/internal/sandbox"
	"agent-sidecar/internal/thread"
	"agent-sidecar/session/feed"
	"agent-sidecar/session/terminal"
)

//go:embed exec_command.md
var execCommandDescription string

type permissions string

const (
	useDefault       permissions = "use_default"
	requireEscalated permissions = "require_escalated"
)

type execParams struct {
	Cmd             string      `json:"cmd"                          jsonschema:"The shell script."`
	EnvironmentID   string      `json:"environment_id,omitzero"`
	Workdir         string      `json:"workdir,omitzero"             jsonschema:"Default: the machine's cwd."`
	Shell           string      `json:"shell,omitzero"               jsonschema:"Another shell than the machine's own."`
	Login           bool        `json:"login,omitzero"               jsonschema:"Whether the shell reads the user's profile first."`
	TTY             bool        `json:"tty,omitzero"`
	Detach          bool        `json:"detach,omitzero"`
	YieldTimeMs     float64     `json:"yield_time_ms,omitzero"       jsonschema:"How long to wait for it: 250 to 1800000. Default: 10000."`
	MaxOutputTokens float64     `json:"max_output_tokens,omitzero"   jsonschema:"Default and most: 10000."`
	Permissions     permissions `json:"sandbox_permissions,omitzero" jsonschema:"require_escalated asks to leave the sandbox."`
	Justification   string      `json:"justification,omitzero"       jsonschema:"With require_escalated: why, in one sentence."`
	PrefixRule      []string    `json:"prefix_rule,omitzero"         jsonschema:"With require_escalated: the leading words of similar commands that the user may want to allow for good."`
}

func (p execParams) yield() time.Duration { return yieldOf(p.YieldTimeMs, 10*time.Second) }

func execCommand() *Tool {
	t := define("exec_command", execCommandDescription, prepareExec)
	t.Alone = typesPatch
	return t
}

func prepareExec(ctx context.Context, call *Call, p execParams) (Plan, error) {
	if strings.TrimSpace(p.Cmd) == "" {
		return Plan{}, errors.New("cmd is empty")
	}
	if p.Permissions != "" && p.Permissions != useDefault && p.Permissions != requireEscalated {
		return Plan{}, fmt.Errorf("sandbox_permissions must be %s or %s", useDefault, requireEscalated)
	}
	place, err := call.Step.Place(ctx, p.EnvironmentID)
	if err != nil {
		return Plan{}, err
	}
	if typed, ok := patch.InCommand(p.Cmd); ok {
		return applyTyped(ctx, call, place, p.Workdir, typed)
	}
	action := RunCommand{
		Place: place, Cwd: place.Resolve(p.Workdir), Shell: cmp.Or(p.Shell, place.Info.Shell.Path), Script: p.Cmd, Detach: p.Detach,
		Escalate: p.Permissions == requireEscalated, Justification: p.Justification, PrefixRule: p.PrefixRule,
	}
	show := func() *feed.Item {
		return call.Card.Show(thread.Item{
			Type: thread.CommandRun, EnvironmentID: place.ID,
			Command: &thread.Command{Line: p.Cmd, Cwd: action.Cwd, TTY: p.TTY, Detached: p.Detach},
		})
	}

	var result Result // of the latest attempt
	item := show()
	return Plan{Action: action, Run: func(ctx context.Context, grant Grant) (Result, error) {
		if result.Text != "" {
			item = show() // a second attempt has an item of its own
		}
		action.Place = grant.Place
		t, err := start(ctx, call, action, p, grant, item)
		if errors.Is(err, envs.ErrOutcomeUnknown) {
			return result, fmt.Errorf("the command may have run, so check before you repeat it: %w", err)
		} else if err != nil {
			return result, fmt.Errorf("could not start the command on %s: %w", place.ID, err)
		}
		call.Card.kept = true
		var end *terminal.End
		result.Text, end = awaitOutput(ctx, call, t, p.yield(), p.MaxOutputTokens)
		exited := end != nil && end.Exit != nil
		result.Unsuccessful = exited && end.Exit.Code != 0
		if exited && grant.Ended != nil {
			grant.Ended(*end.Exit, end.Text)
		}
		if grant.Notes != nil && grant.Notes() != "" {
			result.Text = strings.TrimSuffix(result.Text, "\n") + "\n\n" + grant.Notes()
		}
		if exited && end.Exit.SandboxDenied {
			return result, fmt.Errorf("%w: %.300s", ErrSandboxDenied, sandbox.Evidence(end.Text))
		}
		return result, nil
	}}, nil
}

// start runs a command, and has its changes watched if it can make any.
func start(ctx context.Context, call *Call, action RunCommand, p execParams, grant Grant, item *feed.Item) (t *terminal.Terminal, err error) {
	var changes terminal.Changes = terminal.Unwatched{}
	if grant.Writes {
		if changes, err = call.Watch(ctx, grant, action); err != nil {
			return nil, err
		}
	}
	command := launch(ctx, call, action, p, grant, item, changes)
	if call.Batched { // the other commands of its reply may end soon
		queue, leave := context.WithTimeout(ctx, min(p.yield(), maxYield))
		defer leave()
		command.QueueUntil = queue.Done()
	}
	t, err = call.Terminals.Start(command)
	switch {
	case err == nil:
	case errors.Is(err, envs.ErrOutcomeUnknown), ctx.Err() != nil && action.Place.ID != thread.LocalID:
		changes.Lost()
	default:
		changes.Forget()
	}
	return t, err
}

func launch(ctx context.Context, call *Call, action RunCommand, p execParams, grant Grant, item *feed.Item, changes terminal.Changes) terminal.Launch {
	config, flag := action.Place.Config, "-c"
	// Only the user can ask for the variables of their shell, which is read outside the sandbox.
	if p.Login && (config.LoginShell == nil || !*config.LoginShell) {
		flag = "-lc"
	}
	command := machine.Command{
		Argv: []string{action.Shell, flag, action.Script}, Cwd: action.Cwd, TTY: p.TTY, WholeTree: true, ReportPorts: true,
		EnvPolicy: config.EnvPolicy, Env: commandVariables(p.TTY, config.EnvPolicy), Login: config.LoginShell,
		SecretRoots: slices.Compact(append([]machine.Path{action.Cwd}, action.Place.Roots()...)),
		Watch:       changes.Watch(),
	}
	listed := thread.Terminal{ItemID: item.ID(), EnvironmentID: action.Place.ID, Command: action.Script, Cwd: action.Cwd, TTY: p.TTY}
	if p.Detach {
		listed.JobID = thread.NewID()
		command.Job = &machine.Job{ID: listed.JobID, ThreadID: call.Card.turn.ThreadID, EnvironmentID: action.Place.ID, Line: call.Secrets.Mask(action.Script)}
		if grant.Hosts != nil {
			command.Job.Hosts = grant.Hosts()
		}
	}
	shown := thread.Command{Line: action.Script, Cwd: action.Cwd, TTY: p.TTY, Detached: p.Detach, Sandboxed: grant.Profile.Confines()}
	return terminal.Launch{
		Fingerprint: action.Place.Fingerprint,
		TurnID:      call.Card.turn.TurnID,
		Terminal:    listed,
		Profile:     grant.Profile,
		Link:        grant.Env.Status,
		Changes:     changes,
		Spawn: func() (envs.Process, error) {
			return grant.Env.Start(ctx, command, grant.Profile.InThread(call.Card.turn.ThreadID))
		},
		Started: func(t *terminal.Terminal) {
			shown.TerminalID = t.TerminalID
			item.Update(func(it *thread.Item) { it.Command = new(shown) })
		},
		Hooks: terminal.Hooks{
			Output:    item.Append,
			Warn:      func(message string) { call.Warn("On " + action.Place.ID + ": " + message) },
			Dial:      grant.Dial,
			Hosts:     grant.Hosts,
			Ended:     func(end terminal.End) { item.Finish(func(it *thread.Item) { end.Show(it, shown) }) },
			Listening: func(port int) { call.Listening(action.Place.ID, item.ID(), port) },
		},
	}
}

// commandVariables keep pagers, editors and prompts from opening where nobody
// would see them. The user's own settings win.
func commandVariables(tty bool, policy *machine.EnvPolicy) map[string]string {
	variables := map[string]string{
		"AGENT_SIDECAR": "1",
		"PAGER":         "cat", "GIT_PAGER": "cat", "GH_PAGER": "cat", "MANPAGER": "cat", "SYSTEMD_PAGER": "cat",
		"GIT_EDITOR": "true", "GIT_SEQUENCE_EDITOR": "true",
		"TERM": "xterm-256color",
	}
	if !tty {
		variables["TERM"], variables["NO_COLOR"], variables["GIT_TERMINAL_PROMPT"] = "dumb", "1", "0"
	}
	if policy != nil {
		for name := range policy.Set {
			delete(variables, name)
		}
	}
	return variables
}
