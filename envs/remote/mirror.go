package remote

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/go-json-experiment/json"

	"agent-sidecar/envs"
	"agent-sidecar/envs/execproto"
	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/sandbox"
)

// maxSurvey is more than the listing of the largest root that an index covers.
const maxSurvey = 512 << 20

func errNoMirrors(id string) error {
	return fmt.Errorf("the executor of %s cannot keep a mirror (it lacks %q, as Codex's does): %w", id, execproto.CanMirror, errors.ErrUnsupported)
}

type mirrors struct{ remote *Machine }

// Mirrors returns the machine as the far side of mirrors.
func (r *Machine) Mirrors() envs.Mirrors { return mirrors{r} }

func (m mirrors) Survey(ctx context.Context, query machine.SurveyQuery) (survey machine.Survey, _ error) {
	if can, err := m.remote.supports(ctx, execproto.CanMirror); err != nil {
		return survey, err
	} else if !can {
		return survey, errNoMirrors(m.remote.ID())
	}
	stream, err := m.remote.OpenStream(ctx, envs.SurveyStream, query, sandbox.Profile{})
	if err != nil {
		return survey, err
	}
	defer stream.Close()
	answer, err := io.ReadAll(io.LimitReader(stream, maxSurvey))
	if err != nil {
		return survey, err
	}
	err = json.Unmarshal(answer, &survey)
	return survey, err
}

func (m mirrors) QueueBehind(ctx context.Context, pushID string) error {
	link, err := m.remote.await(ctx)
	if err != nil {
		return err
	}
	return link.conn.Notify(ctx, execproto.MirrorAwait, execproto.MirrorAwaitParams{PushID: pushID})
}
