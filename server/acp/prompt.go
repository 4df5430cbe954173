package acp

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"
	"strings"

	sdk "github.com/coder/acp-go-sdk"

	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/rpc"
	"agent-sidecar/internal/thread"
	"agent-sidecar/session"
)

// prompt starts a turn, or joins the running one, and answers when it has ended.
func (a *agent) prompt(ctx context.Context, p sdk.PromptRequest) (response sdk.PromptResponse, err error) {
	v, err := a.view(p.SessionId)
	if err != nil {
		return response, err
	}
	input, err := inputOf(p.Prompt)
	if err != nil {
		return response, thread.Errorf(thread.BadRequest, "the prompt: %w", err)
	}
	v.buffers.BeginTurn()
	if command, argument, ok := commandIn(input); ok {
		return command.run(v, ctx, argument)
	}
	return v.play(ctx, func(prompt session.Prompt) (string, error) {
		prompt.Input = input
		return v.session.Steer(prompt)
	})
}

// play starts a turn in order with other messages, so that a cancel right behind it finds it.
func (v *view) play(ctx context.Context, start func(session.Prompt) (string, error)) (sdk.PromptResponse, error) {
	v.lastUndo.Store(nil)
	pause := v.attachment.Pause() // so that the turn's end is not delivered before it is waited for
	turnID, err := start(session.Prompt{})
	if err != nil {
		pause.Resume()
		return sdk.PromptResponse{}, err
	}
	end := v.end(turnID)
	rpc.Async(ctx)
	v.agent.showWarnings(ctx, v)
	pause.Resume()
	defer context.AfterFunc(ctx, v.session.Interrupt)()
	select {
	case <-end.done:
	case <-v.attachment.Done():
		return sdk.PromptResponse{StopReason: sdk.StopReasonCancelled}, nil
	}
	switch end.Status {
	case thread.Completed:
		return sdk.PromptResponse{StopReason: sdk.StopReasonEndTurn}, nil
	case thread.Interrupted:
		return sdk.PromptResponse{StopReason: sdk.StopReasonCancelled}, nil
	}
	if reason, ok := stopReasons[end.Cause]; ok {
		v.remark(fenced("", end.Error)) // a stop reason carries no words
		return sdk.PromptResponse{StopReason: reason}, nil
	}
	return sdk.PromptResponse{}, errors.New(end.Error)
}

// stopReasons are for the failures that ACP has a name for. Any other is an error.
var stopReasons = map[thread.Cause]sdk.StopReason{
	thread.OutputLimit:  sdk.StopReasonMaxTokens,
	thread.ModelRefused: sdk.StopReasonRefusal,
	thread.Stuck:        sdk.StopReasonMaxTurnRequests,
}

func (a *agent) cancel(_ context.Context, p sdk.CancelNotification) (struct{}, error) {
	v, err := a.view(p.SessionId)
	if err == nil {
		v.session.Interrupt()
		if cancel := v.cancelSignIn.Load(); cancel != nil {
			(*cancel)()
		}
	}
	return struct{}{}, err
}

func inputOf(blocks []sdk.ContentBlock) ([]thread.Input, error) {
	input := make([]thread.Input, len(blocks))
	for i, block := range blocks {
		var err error
		if input[i], err = partOf(block); err != nil {
			return nil, fmt.Errorf("block %d: %w", i+1, err)
		}
	}
	return input, nil
}

func partOf(block sdk.ContentBlock) (thread.Input, error) {
	switch {
	case block.Text != nil:
		return thread.Input{Type: thread.TextInput, Text: block.Text.Text}, nil
	case block.Image != nil:
		return imageOf(block.Image.Data)
	case block.ResourceLink != nil:
		if path, _, ok := locate(block.ResourceLink.Uri); ok {
			return thread.Input{Type: thread.FileInput, URI: path}, nil
		}
		return thread.Input{Type: thread.TextInput, Text: block.ResourceLink.Uri}, nil
	case block.Resource != nil && block.Resource.Resource.TextResourceContents != nil:
		return embeddedOf(*block.Resource.Resource.TextResourceContents), nil
	case block.Resource != nil && block.Resource.Resource.BlobResourceContents != nil:
		return imageOf(block.Resource.Resource.BlobResourceContents.Blob)
	}
	return thread.Input{}, errors.New("only text, images and resources are supported")
}

func imageOf(encoded string) (thread.Input, error) {
	data, err := base64.StdEncoding.DecodeString(encoded)
	return thread.Input{Type: thread.ImageInput, Data: data}, err
}

// embeddedOf makes a selection even of text that is no file's, because in
// plain text an @ or a $ would be taken for the user's own mention.
func embeddedOf(resource sdk.TextResourceContents) thread.Input {
	path, line, ok := locate(resource.Uri)
	if !ok {
		path = machine.Path("/").Resolve("embedded/" + strings.ReplaceAll(resource.Uri, "/", "_"))
	}
	lines := strings.Count(strings.TrimSuffix(resource.Text, "\n"), "\n")
	return thread.Input{Type: thread.SelectionInput, URI: path, Text: resource.Text, StartLine: line, EndLine: line + lines}
}

// locate reads a file URI, whose fragment may give the first line, as in #L10:20.
func locate(uri string) (path machine.Path, line int, ok bool) {
	uri, fragment, _ := strings.Cut(uri, "#")
	uri, _, _ = strings.Cut(uri, "?")
	path, err := machine.ParseURI(uri)
	_, _ = fmt.Sscanf(fragment, "L%d", &line)
	return path, max(line, 1), err == nil
}

// blocksOf is the reverse of inputOf, for replaying a thread.
func blocksOf(input []thread.Input) (blocks []sdk.ContentBlock) {
	for _, part := range input {
		switch {
		case part.Type == thread.TextInput:
			blocks = append(blocks, sdk.TextBlock(part.Text))
		case part.Type == thread.ImageInput && len(part.Data) > 0:
			blocks = append(blocks, sdk.ImageBlock(base64.StdEncoding.EncodeToString(part.Data), http.DetectContentType(part.Data)))
		case part.URI != "" && isLocal(part.EnvironmentID):
			blocks = append(blocks, sdk.ResourceLinkBlock(part.URI.Base(), part.URI.URI()))
		case part.URI != "":
			blocks = append(blocks, sdk.TextBlock("@"+part.EnvironmentID+":"+string(part.URI)))
		}
	}
	return blocks
}
