package mirror

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agent-sidecar/envs"
	"agent-sidecar/envs/local"
	"agent-sidecar/envs/remote"
	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/patch"
	"agent-sidecar/internal/rpc"
	"agent-sidecar/internal/sandbox"
	"agent-sidecar/internal/testrig"
)

func TestMain(m *testing.M) { testrig.Main(m) }

// A pair is two folders, with a real executor for the far one, and two sidecars that share the mirror.
type pair struct {
	t           *testing.T
	ctx         context.Context
	here, there string
	stateDir    string
	remote      *remote.Machine
	sidecars    [2]*sidecar
	news        []string

	// fuse is how many more bytes may pass, either way, before the executor is killed. Below zero, any number.
	fuse      atomic.Int64
	executors sync.WaitGroup
}

type sidecar struct {
	*Mirror
	machine *local.Machine
	ends    *Ends
}

func newPair(t *testing.T, here, there string) *pair {
	t.Helper()
	p := &pair{t: t, ctx: testrig.Context(t), here: here, there: there, stateDir: t.TempDir()}
	p.fuse.Store(-1)
	p.connect()
	t.Cleanup(func() {
		_ = p.remote.Close()
		p.executors.Wait()
		for _, s := range p.sidecars {
			_ = s.machine.Close()
		}
	})
	p.restart(0)
	p.restart(1)
	return p
}

// A fusedPipe passes on the bytes that the fuse allows, and then kills the executor.
type fusedPipe struct {
	io.Reader
	io.Writer
	io.Closer
	fuse *atomic.Int64
	kill func()
}

func (f fusedPipe) allow(n int) (int, error) {
	left := f.fuse.Load()
	if left < 0 || f.fuse.Add(-int64(n)) >= 0 {
		return n, nil
	}
	f.fuse.Store(-1)
	return int(min(left, int64(n))), io.ErrClosedPipe
}

func (f fusedPipe) Read(data []byte) (int, error) {
	n, err := f.Reader.Read(data)
	n, blown := f.allow(n)
	if blown != nil {
		f.kill()
	}
	return n, errors.Join(err, blown)
}

func (f fusedPipe) Write(data []byte) (int, error) {
	n, blown := f.allow(len(data))
	n, err := f.Writer.Write(data[:n])
	if blown != nil {
		f.kill()
	}
	return n, errors.Join(err, blown)
}

func (p *pair) connect() {
	p.remote = remote.Connect(remote.Options{ID: "box", Dial: func(context.Context) (rpc.Transport, error) {
		executor := exec.Command(testrig.Binary(p.t), "exec-server", "--listen", "stdio")
		in, _ := executor.StdinPipe()
		out, _ := executor.StdoutPipe()
		if err := executor.Start(); err != nil {
			return nil, err
		}
		p.executors.Go(func() { _, _ = executor.Process.Wait() })
		kill := func() { _ = executor.Process.Kill() }
		return rpc.Lines(fusedPipe{Reader: out, Closer: out, fuse: &p.fuse, kill: kill}, fusedPipe{Writer: in, Closer: in, fuse: &p.fuse, kill: kill}), nil
	}})
}

// restart gives a sidecar nothing but what is on the disks. The second one gives each file a push of its own.
func (p *pair) restart(i int) {
	if old := p.sidecars[i]; old != nil {
		_ = old.machine.Close()
	}
	s := &sidecar{Mirror: New(p.stateDir, "pair"), machine: local.New()}
	if i == 1 {
		s.batchFiles = 1
	}
	s.ends = &Ends{
		Here:   &envs.Place{ID: "local", Cwd: machine.Path(p.here), Profile: sandbox.Unconfined()},
		There:  &envs.Place{ID: "box", Cwd: machine.Path(p.there), Profile: sandbox.Unconfined()},
		Source: s.machine.Mirrors().(envs.MirrorSource), Disk: s.machine.Files(), Remote: p.remote,
		Tell: func(news string) { p.news = append(p.news, news) },
	}
	p.sidecars[i] = s
}

func (p *pair) push(i int) error {
	return p.sidecars[i].Sync(p.ctx, p.sidecars[i].ends, func(*Question) error { return nil })
}

func (p *pair) pull(i int) error {
	s := p.sidecars[i]
	err := s.Pull(p.ctx, s.ends, nil, Witness{Saw: func(machine.SurveyedFile) bool { return true }, Ask: func(*Question) error { return nil }}, func(root machine.Path, set patch.Set, take Take) error {
		return take(set, func() error {
			_, err := s.ends.MakeWay(p.ctx, root, set, s.machine.Files(), sandbox.Unconfined())
			return errors.Join(err, s.machine.Files().Commit(p.ctx, set.Changes(), sandbox.Unconfined()))
		})
	})
	if errors.As(err, new(*Question)) { // only a push asks about an emptied local folder
		return cmp.Or(p.push(i), p.pull(i))
	}
	return err
}

func (p *pair) isReachable() bool {
	_, err := p.remote.Files().Read(p.ctx, []machine.Path{machine.Path(p.there)}, 0, sandbox.Unconfined())
	return err == nil
}

func (p *pair) statePath() string { return p.sidecars[0].state.path }

// contents maps the files at or below a path to their text.
func contents(root string) map[string]string {
	files := map[string]string{}
	_ = filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() && !strings.Contains(path, ".agent-sidecar-") {
			data, _ := os.ReadFile(path)
			files[strings.TrimPrefix(path, root)] = string(data)
		}
		return nil
	})
	return files
}

func TestNoVersionIsLostWhileBothSidesChangeAndEitherEndIsKilled(t *testing.T) {
	names := []string{"a", "b", "c", "a/x", "a/y", "b/x", "d/e/f", "d/e", "d/g"}
	for seed := range uint64(8) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel() // most of its time is the pause before a new executor
			random := rand.New(rand.NewPCG(seed, 20))
			// Without files that stay, either side is often emptied.
			staying := []map[string]string{{"keep1": "1", "keep2": "2"}, nil}[seed%2]
			p := newPair(t, testrig.Dir(t, staying), testrig.Dir(t, nil)+"/mirror")
			require.NoError(t, p.push(0))

			// A version may only go once somebody has replaced or removed it on a side that had it.
			live := map[string]bool{}
			remove := func(path string) {
				for _, text := range contents(path) {
					delete(live, text)
				}
				_ = os.RemoveAll(path)
			}
			var history []string
			for step := range 60 {
				side, who := []string{p.here, p.there}[random.IntN(2)], random.IntN(2)
				path := filepath.Join(side, names[random.IntN(len(names))])
				action := []string{"write", "write", "write", "write", "remove", "push", "pull", "push", "pull", "cut", "cut", "kill"}[random.IntN(12)]
				history = append(history, fmt.Sprint(action, " ", who, " ", path))
				either := []func(int) error{p.push, p.pull}[random.IntN(2)]
				switch action {
				case "write":
					for dir := filepath.Dir(path); dir != side; dir = filepath.Dir(dir) {
						if info, err := os.Stat(dir); err == nil && !info.IsDir() {
							remove(dir)
						}
					}
					remove(path)
					text := fmt.Sprint("version ", step)
					testrig.WriteFile(t, path, text)
					live[text] = true
				case "remove":
					remove(path)
				case "push":
					require.NoError(t, p.push(who), history)
				case "pull":
					require.NoError(t, p.pull(who), history)
				case "cut":
					p.fuse.Store(random.Int64N(1500))
					_ = either(who)
					p.fuse.Store(-1)
					require.Eventually(t, p.isReachable, time.Minute, 10*time.Millisecond) // the cut may have hit a new link's greeting
				case "kill": // at any byte of what the sidecar would have gone on to store
					before, err := os.Stat(p.statePath())
					require.NoError(t, err)
					require.NoError(t, either(who), history)
					after, err := os.Stat(p.statePath())
					require.NoError(t, err)
					added := max(after.Size()-before.Size(), 0) // it shrinks if a torn line is dropped
					require.NoError(t, os.Truncate(p.statePath(), after.Size()-added+random.Int64N(added+1)))
					p.restart(who)
				}
			}
			for range 2 {
				require.NoError(t, p.push(0))
				require.NoError(t, p.pull(0))
			}
			here := contents(p.here)
			assert.Equal(t, here, contents(p.there), strings.Join(slices.Concat(history, p.news), "\n"))
			assert.Subset(t, slices.Collect(maps.Values(here)), slices.Collect(maps.Keys(live)), strings.Join(history, "\n"))
		})
	}
}
