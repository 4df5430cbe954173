package session

import (
	"context"
	"crypto/rand"
	"fmt"
	"os"
	"path/filepath"
	"sync"

	"agent-sidecar/envs"
	"agent-sidecar/internal/sandbox"
	"agent-sidecar/internal/secret"
	"agent-sidecar/internal/thread"
	"agent-sidecar/session/settings"
)

// saltFile ends in the version of its format.
const saltFile = "placeholder-salt-1"

// loadSalt keeps a secret's placeholder the same after a restart. If the salt
// cannot be stored, the model only has to read a file again before it edits it.
func loadSalt(stateDir string) []byte {
	path := filepath.Join(stateDir, saltFile)
	if salt, _ := os.ReadFile(path); len(salt) > 0 {
		return salt
	}
	salt := []byte(rand.Text())
	_ = os.MkdirAll(stateDir, 0o700)
	_ = os.WriteFile(path, salt, 0o600)
	return salt
}

// learnOwnSecrets adds those that need no search: the providers' keys and the sidecar's variables.
func (s *Session) learnOwnSecrets(v settings.Version) {
	s.learnKeys(v.Catalog.Keys()...)
	s.secrets.Learn(s.host.variableSecrets()...)
}

// learnKeys adds secrets of the sidecar's own, which no call may ever use.
func (s *Session) learnKeys(keys ...string) {
	for _, key := range keys {
		s.secrets.Learn(secret.Value{Text: key})
	}
}

// fullSearches holds a turn's search of each machine for secrets. It runs
// while the model thinks, and no call reaches the machine before it has ended.
type fullSearches struct {
	mu      sync.Mutex
	started map[string]*fullSearch // by environment
}

type fullSearch struct {
	done chan struct{}
	err  error
}

// learnSecrets takes a quick look at every ready machine, beside the survey of
// AGENTS.md. The function that it returns waits for each that has not stalled.
func (st *stepContext) learnSecrets(ctx context.Context) (wait func()) {
	t, s := st.turn, st.turn.session
	var looks []context.Context
	for _, selected := range st.environments {
		if selected.state != thread.Ready {
			continue
		}
		t.startFullSearch(selected.env, selected.place)
		if t.isUnchanged(selected) {
			continue
		}
		waiting, stopWaiting := envs.UntilStall(ctx, selected.env, s.host.patience.limit, s.host.patience.slack)
		looks = append(looks, waiting)
		lookout := t.lookout(selected.place)
		s.workers.Go(func() {
			defer stopWaiting()
			_ = t.searchSecrets(waiting, lookout, selected.place, envs.QuickSearch) // the full search reports a failure
		})
	}
	return func() {
		for _, look := range looks {
			<-look.Done()
		}
	}
}

// startFullSearch returns the turn's search of a machine, and repeats only one that has failed.
func (t *turnContext) startFullSearch(env envs.Environment, place *envs.Place) *fullSearch {
	t.searches.mu.Lock()
	defer t.searches.mu.Unlock()
	if search := t.searches.started[place.ID]; search != nil && (!isClosed(search.done) || search.err == nil) {
		return search
	}
	search := &fullSearch{done: make(chan struct{})}
	t.searches.started[place.ID] = search
	t.session.workers.Go(func() {
		defer close(search.done)
		search.err = t.searchSecrets(t.Ctx, env, place, envs.FullSearch)
	})
	return search
}

// awaitSecrets fails unless the machine's secrets are known.
func (st *stepContext) awaitSecrets(ctx context.Context, place *envs.Place) error {
	selected, _ := st.environment(place.ID)
	search := st.turn.startFullSearch(selected.env, place)
	select {
	case <-search.done:
	case <-ctx.Done():
		return ctx.Err()
	}
	if search.err != nil {
		return selected.unavailable(fmt.Errorf("the search for secrets to mask failed: %w", search.err))
	}
	return nil
}

// A secretFinder is an Environment or its Lookout.
type secretFinder interface {
	Secrets(context.Context, envs.SecretSearch, sandbox.Profile) ([]secret.Value, error)
}

func (t *turnContext) searchSecrets(ctx context.Context, env secretFinder, place *envs.Place, folders int) error {
	t.session.secrets.Spare(string(place.Cwd))
	for name, value := range place.Config.EnvPolicy.Set {
		t.session.secrets.Learn(secret.InVariables([]string{name + "=" + value})...)
	}
	found, err := env.Secrets(ctx, envs.SecretSearch{Roots: place.Roots(), Folders: folders}, place.Profile)
	t.session.secrets.Learn(found...)
	return err
}
