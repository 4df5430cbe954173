package remote

import (
	"context"
	"reflect"
	"sync/atomic"

	"agent-sidecar/envs"
	"agent-sidecar/envs/execproto"
	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/sandbox"
	"agent-sidecar/internal/secret"
)

// A lookout asks standing questions, and keeps the latest answer of each kind.
type lookout struct {
	remote  *Machine
	files   atomic.Pointer[standingAnswer[map[machine.Path]machine.File]]
	secrets atomic.Pointer[standingAnswer[[]secret.Value]]
}

// A standingAnswer holds until its link breaks, or hears that it is outdated.
type standingAnswer[T any] struct {
	question []any
	link     *link
	outdated int64 // the link's count before the question was sent
	value    T
}

func (a *standingAnswer[T]) holds() bool {
	return a != nil && a.link.session.supports(execproto.CanStand) && !a.link.broken() && a.link.outdated.Load() == a.outdated
}

func (a *standingAnswer[T]) answers(question ...any) bool {
	return a.holds() && reflect.DeepEqual(a.question, question)
}

// Lookout returns one that has asked nothing yet.
func (r *Machine) Lookout() envs.Lookout { return &lookout{remote: r} }

func (l *lookout) Unchanged() bool { return l.files.Load().holds() && l.secrets.Load().holds() }

func (l *lookout) Forget() {
	l.files.Store(nil)
	l.secrets.Store(nil)
}

func (l *lookout) Read(ctx context.Context, paths []machine.Path, limit int64, profile sandbox.Profile) ([]machine.File, error) {
	if known := l.files.Load(); known.answers(limit, profile) {
		if files, all := pick(known.value, paths); all {
			return files, nil
		}
	}
	link, err := l.remote.await(ctx)
	if err != nil {
		return nil, err
	}
	answer := &standingAnswer[map[machine.Path]machine.File]{[]any{limit, profile}, link, link.outdated.Load(), map[machine.Path]machine.File{}}
	files, err := l.remote.files.read(ctx, paths, execproto.ReadBatchParams{Limit: limit, Standing: true}, profile)
	if err != nil {
		return nil, err
	}
	for i, file := range files {
		answer.value[paths[i]] = file
	}
	l.files.Store(answer)
	return files, nil
}

func pick(known map[machine.Path]machine.File, paths []machine.Path) (files []machine.File, all bool) {
	files = make([]machine.File, len(paths))
	for i, path := range paths {
		if files[i], all = known[path]; !all {
			return nil, false
		}
	}
	return files, true
}

func (l *lookout) Secrets(ctx context.Context, search envs.SecretSearch, profile sandbox.Profile) ([]secret.Value, error) {
	if known := l.secrets.Load(); known.answers(search, profile) {
		return known.value, nil
	}
	link, err := l.remote.await(ctx)
	if err != nil {
		return nil, err
	}
	answer := &standingAnswer[[]secret.Value]{question: []any{search, profile}, link: link, outdated: link.outdated.Load()}
	if answer.value, err = l.remote.secrets(ctx, search, true, profile); err == nil {
		l.secrets.Store(answer)
	}
	return answer.value, err
}
