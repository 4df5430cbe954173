package tool

import (
	"context"
	_ "embed"
	"fmt"

	"agent-sidecar/envs"
	"agent-sidecar/internal/sandbox"
	"agent-sidecar/internal/thread"
	"agent-sidecar/session/ports"
)

//go:embed forward_port.md
var forwardPortDescription string

// ForwardPort makes a port of Place reachable from the user's machine, or the reverse.
type ForwardPort struct {
	Place *envs.Place
	ports.Request
}

func (ForwardPort) isAction() {}

type forwardPortParams struct {
	EnvironmentID string `json:"environment_id,omitzero"`
	Port          int    `json:"port"                    jsonschema:"The port on which the server listens."`
	Reverse       bool   `json:"reverse,omitzero"        jsonschema:"Instead, let this machine's commands reach a port of the user's, such as their database."`
}

func forwardPort() *Tool {
	t := define("forward_port", forwardPortDescription, prepareForward)
	t.Alone = always // it follows the command that starts its server, and precedes those that use it
	return t
}

func prepareForward(ctx context.Context, call *Call, p forwardPortParams) (Plan, error) {
	place, err := call.Step.Place(ctx, p.EnvironmentID)
	if err != nil {
		return Plan{}, err
	}
	if p.Reverse {
		call.showUse(place.ID, fmt.Sprintf("Let commands reach your port %d", p.Port))
	} else {
		call.showUse(place.ID, fmt.Sprintf("Forward port %d", p.Port))
	}
	ref := thread.PortRef{EnvironmentID: place.ID, Port: p.Port, Reverse: p.Reverse}
	request, err := ports.Prepare(ctx, call.Streams(place.ID), ref, place.Profile.InThread(call.Card.turn.ThreadID))
	if err != nil {
		return Plan{}, err
	}
	if found, ok := call.Ports.Find(request); ok {
		return answered(describeForward(request, found), nil)
	}
	return Plan{Action: ForwardPort{Place: place, Request: request}, Run: func(ctx context.Context, grant Grant) (Result, error) {
		opened, err := call.Ports.Open(ctx, grant.Env, request)
		if err != nil {
			return Result{}, err
		}
		return describeForward(request, opened), nil
	}}, nil
}

func describeForward(r ports.Request, f thread.Forward) Result {
	id, usual := r.EnvironmentID, ports.URL(r.Port)
	if !r.Reverse {
		text := fmt.Sprintf("%s\nThe user can open port %d of %s there.", f.URL, r.Port, id)
		if f.URL != usual {
			text += fmt.Sprintf(" Their own port %d was not free.", r.Port)
		}
		if !r.Server.Listening {
			text += " Nothing listens on it yet."
		}
		return Result{Text: text}
	}
	const reaches = "%s\nCommands on %s reach port %d of the user's machine there, with any protocol over TCP."
	switch {
	case f.URL == usual:
		return Result{Text: fmt.Sprintf(reaches, usual, id, r.Port)}
	case r.Profile.Confines() && r.Profile.Network != sandbox.Open:
		return Result{Text: fmt.Sprintf(reaches+" Outside the sandbox that port was not free, so there it is %s.", usual, id, r.Port, f.URL)}
	default:
		return Result{Text: fmt.Sprintf(reaches+" The same number was not free.", f.URL, id, r.Port)}
	}
}
