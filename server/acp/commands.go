package acp

import (
	"context"
	"slices"
	"strings"

	sdk "github.com/coder/acp-go-sdk"

	"agent-sidecar/internal/rpc"
	"agent-sidecar/internal/thread"
	"agent-sidecar/session"
)

// A command is a slash command, for something that ACP has no method for.
type command struct {
	name, description string
	hint              string // describes its one optional word, if it takes one
	run               runner
}

type runner func(v *view, ctx context.Context, argument string) (sdk.PromptResponse, error)

var commands = []command{
	{"execute", "Leave plan mode and carry out the plan", "", asTurn((*session.Session).ExecutePlan)},
	{"retry", "Take up the last turn where it failed", "", asTurn((*session.Session).Retry)},
	{"compact", "Summarise the conversation, to make room", "", asTurn((*session.Session).Compact)},
	{"review", "Look for faults in a change", reviewHint, (*view).review},
	{"diff", "Show what the latest turn changed", "all, for the whole thread", withoutTurn((*view).diff)},
	{"undo", "Take back what the latest turn changed", "overwrite, after a conflict", withoutTurn((*view).undo)},
	{"redo", "Bring back what was last undone", "", withoutTurn((*view).redo)},
	{"rewind", "Go back to before one of your messages", "its number; none lists them", withoutTurn((*view).rewind)},
	{"forward", "Open a machine's port on this one", "ID:PORT; none lists the forwards", withoutTurn((*view).forward)},
	{"mcp", "Show the MCP servers, or sign in to one", "its name; none lists them", (*view).mcp},
	{"unforward", "Stop forwarding a port", "ID:PORT", withoutTurn((*view).unforward)},
}

// reviewHint is that of the one command which takes any number of words.
const reviewHint = "base BRANCH, or commit SHA; none for uncommitted work"

func (v *view) review(ctx context.Context, target string) (sdk.PromptResponse, error) {
	return v.play(ctx, func(prompt session.Prompt) (string, error) {
		return v.session.ReviewCode(prompt, thread.ParseReviewTarget(target))
	})
}

func asTurn(start func(*session.Session, session.Prompt) (string, error)) runner {
	return func(v *view, ctx context.Context, _ string) (sdk.PromptResponse, error) {
		return v.play(ctx, func(prompt session.Prompt) (string, error) { return start(v.session, prompt) })
	}
}

func withoutTurn(act func(*view, context.Context, string) error) runner {
	return func(v *view, ctx context.Context, argument string) (sdk.PromptResponse, error) {
		rpc.Async(ctx)
		return sdk.PromptResponse{StopReason: sdk.StopReasonEndTurn}, act(v, ctx, argument)
	}
}

// commandIn finds the command that a prompt consists of. With more words than that takes, it is a message.
func commandIn(input []thread.Input) (c command, argument string, ok bool) {
	if len(input) != 1 || input[0].Type != thread.TextInput {
		return command{}, "", false
	}
	words := strings.Fields(input[0].Text)
	i := slices.IndexFunc(commands, func(c command) bool {
		return (len(words) == 1 || len(words) == 2 && c.hint != "" || len(words) > 2 && c.hint == reviewHint) && words[0] == "/"+c.name
	})
	if i < 0 {
		return command{}, "", false
	}
	return commands[i], strings.Join(words[1:], " "), true
}

// offerCommands lists ours at once, and the sidecar's when the machines have answered.
func (v *view) offerCommands() {
	v.send(commandsUpdate(nil))
	go v.offerSkills()
}

// offerSkills sends the list again if it has changed, as a turn or a machine that has connected may cause.
func (v *view) offerSkills() {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	go func() {
		select {
		case <-v.attachment.Done():
			cancel()
		case <-ctx.Done():
		}
	}()
	_, found, _ := v.session.Skills(ctx)
	if before := v.offered.Swap(&found); ctx.Err() == nil && (before == nil || !slices.Equal(*before, found)) {
		v.send(commandsUpdate(found))
	}
}

func commandsUpdate(sidecars []thread.SlashCommand) sdk.SessionAvailableCommandsUpdate {
	all := slices.Clone(commands)
	for _, c := range sidecars {
		if !slices.ContainsFunc(commands, func(ours command) bool { return ours.name == c.Name }) {
			all = append(all, command{name: c.Name, description: c.Description, hint: c.ArgumentHint})
		}
	}
	update := sdk.SessionAvailableCommandsUpdate{SessionUpdate: "available_commands_update"}
	for _, c := range all {
		offered := sdk.AvailableCommand{Name: c.name, Description: c.description}
		if c.hint != "" {
			offered.Input = &sdk.AvailableCommandInput{Unstructured: &sdk.UnstructuredCommandInput{Hint: c.hint}}
		}
		update.AvailableCommands = append(update.AvailableCommands, offered)
	}
	return update
}
