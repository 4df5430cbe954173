package envs_test

import (
	"bytes"
	"context"
	"fmt"
	"net"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agent-sidecar/envs/execserver"
	"agent-sidecar/envs/remote"
	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/rpc"
	"agent-sidecar/internal/testrig"
	"agent-sidecar/internal/thread"
)

// A tap shows a function each fs request on its way out.
type tap struct {
	rpc.Transport
	see func(request []byte)
}

func (t tap) WriteMessages(messages ...[]byte) error {
	for _, message := range messages {
		if bytes.Contains(message[:min(len(message), 100)], []byte(`"fs/`)) {
			t.see(message)
		}
	}
	return t.Transport.WriteMessages(messages...)
}

func tapped(far dialFunc, see func(request []byte)) dialFunc {
	return func(ctx context.Context) (rpc.Transport, error) {
		transport, err := far(ctx)
		return tap{transport, see}, err
	}
}

// fiftyFiles returns a folder, and the patches that change all its files and change them back.
func fiftyFiles(tb testing.TB) (dir machine.Path, there, back string) {
	files := map[string]string{}
	for i := range 50 {
		name := fmt.Sprintf("pkg%d/file%d.go", i%7, i)
		files[name] = strings.Repeat("unchanged\n", 100) + "old\n"
		there += "*** Update File: " + name + "\n-old\n+new\n"
	}
	there = "*** Begin Patch\n" + there + "*** End Patch\n"
	return machine.Path(testrig.Dir(tb, files)), there, strings.ReplaceAll(there, "-old\n+new", "-new\n+old")
}

func TestAPatchOfFiftyFilesTakesTwoRoundTrips(t *testing.T) {
	t.Parallel()
	var requests atomic.Int32
	env := newWire(tapped(listen(t, execserver.Options{}), func([]byte) { requests.Add(1) })).connect(t)
	dir, there, _ := fiftyFiles(t)

	require.NoError(t, applyPatch(testrig.Context(t), env, dir, there))

	assert.EqualValues(t, 2, requests.Load())
	for name, file := range testrig.Tree(t, string(dir)) {
		assert.True(t, strings.HasSuffix(file, "unchanged\nnew\n"), name)
	}
}

func BenchmarkRemotePatchOfFiftyFiles(b *testing.B) {
	var requests atomic.Int32
	server := execserver.New(execserver.Options{})
	defer server.Close()
	env := remote.Connect(remote.Options{ID: "devbox", Dial: tapped(func(context.Context) (rpc.Transport, error) {
		near, far := net.Pipe()
		go func() { _ = server.Serve(context.Background(), rpc.Lines(far, far)) }()
		return rpc.Lines(near, near), nil
	}, func([]byte) { requests.Add(1) })})
	defer env.Close()
	dir, there, back := fiftyFiles(b)
	for b.Loop() {
		require.NoError(b, applyPatch(b.Context(), env, dir, there))
		there, back = back, there
	}
	b.ReportMetric(float64(requests.Load())/float64(b.N), "round-trips/op")
}

const everyOperation = `*** Begin Patch
*** Update File: a
-a
+A
*** Update File: b
*** Move to: d/b
*** Delete File: c
*** End Patch`

var everyOperationDone = map[string]string{"a": "644 A\n", "d/b": "644 b\n"}

func threeFiles(t *testing.T) (dir machine.Path, tree map[string]string) {
	dir = scratch(t, map[string]string{"a": "a\n", "b": "b\n", "c": "c\n"})
	return dir, testrig.Tree(t, string(dir))
}

func TestALinkThatDropsDuringACommit(t *testing.T) {
	t.Parallel()
	const request, answer = `"fs/commit"`, `"result":{}`
	for _, test := range []struct {
		name, lost string
		restart    bool
	}{
		{"the request is lost", request, false},
		{"the answer is lost", answer, false},
		{"the request is lost and the executor replaced", request, true},
		{"the answer is lost and the executor replaced", answer, true},
	} {
		t.Run(test.name, func(t *testing.T) {
			executors := []dialFunc{listen(t, execserver.Options{Linger: time.Hour}), listen(t, execserver.Options{})}

			var commits, current atomic.Int32
			link := newWire(func(ctx context.Context) (rpc.Transport, error) { return executors[current.Load()](ctx) })
			env := remote.Connect(remote.Options{ID: "devbox", ConnectTimeout: testrig.Patience, Dial: tapped(link.dial, func(message []byte) {
				if bytes.Contains(message, []byte(request)) {
					commits.Add(1)
					link.cutAt(test.lost)
					if test.restart {
						current.Store(1)
					}
				}
			})})
			defer env.Close()
			dir, want := threeFiles(t)

			err := applyPatch(testrig.Context(t), env, dir, everyOperation)

			if test.lost == answer {
				require.NoError(t, err)
				want = everyOperationDone
			} else {
				require.EqualError(t, err, "the link to devbox broke, and the edit was not made")
			}
			assert.Equal(t, want, testrig.Tree(t, string(dir)))
			assert.EqualValues(t, 1, commits.Load(), "a commit is never sent again")
		})
	}
}

func TestACommitOnALinkThatStaysDownIsUncertain(t *testing.T) {
	t.Parallel()

	var gone atomic.Bool
	far := listen(t, execserver.Options{})
	link := newWire(func(ctx context.Context) (rpc.Transport, error) {
		if gone.Load() {
			return nil, errNoRoute
		}
		return far(ctx)
	})
	env := link.connect(t)
	link.await(t, thread.Ready)
	dir, _ := threeFiles(t)
	gone.Store(true)
	link.cutAt(`"fs/commit"`)

	err := applyPatch(testrig.Context(t), env, dir, everyOperation)

	require.ErrorIs(t, err, machine.ErrUncertain)
	assert.ErrorContains(t, err, string(dir)+"/a")
}

func TestAPlainCommitIsAllOrNothingWhereverTheLinkDrops(t *testing.T) {
	t.Parallel()
	link := newWire(plain(listen(t, execserver.Options{Linger: time.Hour})))
	var writes, failing atomic.Int32
	env := remote.Connect(remote.Options{ID: "devbox", ConnectTimeout: testrig.Patience, Dial: tapped(link.dial, func(message []byte) {
		reads := bytes.Contains(message, []byte(`"fs/read`)) || bytes.Contains(message, []byte(`"fs/get`)) || bytes.Contains(message, []byte(`"process/`))
		if !reads && writes.Add(1) == failing.Load() {
			link.cutAt(`"result":{}`)
		}
	})})
	defer env.Close()
	for _, n := range []int32{1, 2, 5, 7, 8} { // a copy, a removal, a write, a move and its write
		dir, before := threeFiles(t)
		writes.Store(0)
		failing.Store(n)
		require.EqualError(t, applyPatch(testrig.Context(t), env, dir, everyOperation), "the link to devbox broke, and the edit has been rolled back")
		require.Equal(t, before, testrig.Tree(t, string(dir)), "write %d", n)
	}
}
