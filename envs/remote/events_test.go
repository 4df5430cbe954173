package remote

import (
	"io"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"agent-sidecar/envs/execproto"
)

// A process's events arrive live, then as a replay that may lack its oldest,
// amid live ones in any order. Each must come out once, in order, or as a gap.
func TestEventQueueDeliversEachEventOnce(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		last := rapid.Uint64Range(2, 12).Draw(t, "seq of closed")
		exitSeq := rapid.Uint64Range(1, last-1).Draw(t, "seq of exited")
		heard := rapid.Uint64Range(0, last-1).Draw(t, "heard before the cut")
		replayed := rapid.Uint64Range(heard, last).Draw(t, "last at the replay")
		oldest := rapid.Uint64Range(1, max(replayed, 1)).Draw(t, "oldest kept")

		var q eventQueue
		live := func(seq uint64) {
			method := map[uint64]string{exitSeq: execproto.ProcessExited, last: execproto.ProcessClosed}[seq]
			if method == "" {
				method = execproto.ProcessOutput
			}
			q.add(decodeEvent(method, execproto.Event{Seq: seq, Chunk: []byte{byte(seq)}, ExitCode: new(7)}))
		}
		kept := execproto.ReadResult{NextSeq: replayed + 1, Exited: exitSeq <= replayed, ExitCode: new(7), Closed: replayed == last}
		var want []byte
		var later []uint64
		lost := false
		for seq := uint64(1); seq <= last; seq++ {
			isOutput := seq != exitSeq && seq != last
			switch {
			case seq <= heard:
				live(seq)
			case seq > replayed:
				later = append(later, seq)
			case seq < oldest:
				lost = lost || isOutput
				continue
			case isOutput:
				kept.Chunks = append(kept.Chunks, execproto.Event{Seq: seq, Chunk: []byte{byte(seq)}})
				if rapid.Bool().Draw(t, "also live") {
					later = append(later, seq)
				}
			}
			if isOutput {
				want = append(want, byte(seq))
			}
		}
		for _, seq := range rapid.Permutation(append(later, 0, 0)).Draw(t, "order, with 0 for a replay") {
			if seq == 0 {
				q.replay(kept)
			} else {
				live(seq)
			}
		}

		var got []byte
		exits, dropped := 0, false
		for event, ok := q.take(); ok; event, ok = q.take() {
			got, dropped = append(got, event.Data...), dropped || event.Dropped
			if event.Exit != nil {
				exits++
			}
		}
		require.Equal(t, want, got)
		require.Equal(t, lost, dropped)
		require.Equal(t, 1, exits)
		require.Equal(t, io.EOF, q.end)
	})
}

func TestTheLinkWaitsOnceFourMiBAreUnread(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := &remoteProcess{session: &remoteSession{ctx: t.Context()}, roomy: make(chan struct{}, 1)}
		received := make(chan bool, 3)
		go func() {
			for i, size := range []int{1, 4<<20 - execproto.Weight(nil) - execproto.Weight([]byte{0}), 1} {
				p.receive(t.Context(), execproto.ProcessOutput, execproto.Event{Seq: uint64(i + 1), Chunk: make([]byte, size)})
				received <- true
			}
		}()
		synctest.Wait()
		require.Len(t, received, 2, "the third is past the limit")

		_, err := p.Next(t.Context())
		require.NoError(t, err)
		synctest.Wait()
		require.Len(t, received, 3)
	})
}
