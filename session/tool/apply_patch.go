package tool

import (
	"cmp"
	"context"
	_ "embed"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/go-json-experiment/json"

	"agent-sidecar/envs"
	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/patch"
)

//go:embed apply_patch.md
var applyPatchDescription string

type applyPatchParams struct {
	Input         string `json:"input"                   jsonschema:"The whole patch."`
	EnvironmentID string `json:"environment_id,omitzero" jsonschema:"The machine whose files it changes, if the patch names none. Default: the primary."`
}

func applyPatch() *Tool {
	t := define("apply_patch", applyPatchDescription, prepareApplyPatch)
	asFunction := t.Prepare
	t.Alone, t.Freeform = always, true
	t.Prepare = func(ctx context.Context, call *Call) (Plan, error) {
		if call.Freeform || !strings.HasPrefix(strings.TrimSpace(call.Arguments), "{") {
			return prepareApplyPatch(ctx, call, applyPatchParams{Input: call.Arguments})
		}
		return asFunction(ctx, call)
	}
	return t
}

func prepareApplyPatch(ctx context.Context, call *Call, p applyPatchParams) (Plan, error) {
	parsed, err := patch.Parse(p.Input)
	if err != nil {
		return Plan{}, unchanged(err)
	}
	place, err := call.Step.Place(ctx, cmp.Or(p.EnvironmentID, parsed.EnvironmentID))
	if err != nil {
		return Plan{}, err
	}
	return applyAt(ctx, call, place, place.Cwd, parsed)
}

func applyAt(ctx context.Context, call *Call, place *envs.Place, dir machine.Path, parsed *patch.Patch) (Plan, error) {
	if id := parsed.EnvironmentID; id != "" && id != place.ID {
		return Plan{}, unchanged(fmt.Errorf("the call is for the environment %q, but its patch names %q", place.ID, id))
	}
	began := time.Now()
	return planEdit(ctx, call, place, dir, parsed, func(report string) string {
		return fmt.Sprintf("Exit code: 0\nWall time: %.1f seconds\nOutput:\n%s", time.Since(began).Seconds(), report)
	})
}

// applyTyped carries out a patch that the model typed as a shell command.
func applyTyped(ctx context.Context, call *Call, place *envs.Place, workdir string, typed patch.Command) (Plan, error) {
	parsed, err := patch.Parse(typed.Text)
	if err != nil {
		return Plan{}, unchanged(errors.Join(err, errors.New("in a shell, apply_patch must be the only command, with its patch in a heredoc")))
	}
	dir := place.Resolve(workdir).Resolve(typed.Dir)
	if strings.HasPrefix(typed.Dir, "~") {
		dir = place.Resolve(typed.Dir)
	}
	// As cd would have, fail for a folder that is not there.
	if dir != place.Cwd {
		found, err := place.Files.Read(ctx, []machine.Path{dir}, 0, place.Profile)
		if err == nil && found[0].Kind != machine.Directory {
			err = cmp.Or(found[0].Err, fmt.Errorf("%s is not a folder on %s", dir, place.ID))
		}
		if err != nil {
			return Plan{}, unchanged(err)
		}
	}
	return applyAt(ctx, call, place, dir, parsed)
}

// typesPatch is the Alone of exec_command: edits keep their order, however they are made.
func typesPatch(call *Call) bool {
	var p execParams
	_ = json.Unmarshal([]byte(call.Arguments), &p) // the call itself reports bad arguments
	_, ok := patch.InCommand(p.Cmd)
	return ok
}
