package acp

import (
	"context"
	"slices"
	"strings"

	sdk "github.com/coder/acp-go-sdk"

	"agent-sidecar/internal/rpc"
	"agent-sidecar/internal/thread"
)

// A command is a slash command, for something that ACP has no method for.
type command struct {
	name, description string
	run               func(context.Context, *view) (sdk.PromptResponse, error)
}

var commands = []command{
	{"execute", "Leave plan mode and carry out the plan", func(ctx context.Context, v *view) (sdk.PromptResponse, error) {
		return v.play(ctx, v.session.ExecutePlan)
	}},
	{"compact", "Summarise the conversation, to make room", func(ctx context.Context, v *view) (sdk.PromptResponse, error) {
		return v.play(ctx, v.session.Compact)
	}},
	{"undo", "Revert the edits of the latest turn that made any", func(ctx context.Context, v *view) (sdk.PromptResponse, error) {
		rpc.Async(ctx)
		undo, err := v.session.Undo(ctx, "", nil)
		if err == nil {
			v.remark(fenced("", undo.Summary))
		}
		return sdk.PromptResponse{StopReason: sdk.StopReasonEndTurn}, err
	}},
}

func commandIn(input []thread.Input) (command, bool) {
	i := slices.IndexFunc(commands, func(c command) bool {
		return len(input) == 1 && input[0].Type == thread.TextInput && strings.TrimSpace(input[0].Text) == "/"+c.name
	})
	if i < 0 {
		return command{}, false
	}
	return commands[i], true
}

func (v *view) offerCommands() {
	update := sdk.SessionAvailableCommandsUpdate{SessionUpdate: "available_commands_update"}
	for _, c := range commands {
		update.AvailableCommands = append(update.AvailableCommands, sdk.AvailableCommand{Name: c.name, Description: c.description})
	}
	v.send(update)
}
