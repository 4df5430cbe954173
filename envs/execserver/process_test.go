package execserver_test

import (
	"bytes"
	"context"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.lsp.dev/jsonrpc2"

	"agent-sidecar/envs/execproto"
	"agent-sidecar/envs/execserver"
	"agent-sidecar/internal/rpc"
	"agent-sidecar/internal/testrig"
)

func TestBadProcessRequests(t *testing.T) {
	c := connect(t, newServer(t, execserver.Options{}))
	start := func(change func(*execproto.StartParams)) execproto.StartParams {
		params := shell("p", "cat")
		change(&params)
		return params
	}
	refused(c, execproto.ProcessStart, start(func(p *execproto.StartParams) { p.Argv = nil }), jsonrpc2.InvalidParams, "needs a program")
	refused(c, execproto.ProcessStart, start(func(p *execproto.StartParams) { p.ProcessID = "" }), jsonrpc2.InvalidParams, "processId")
	refused(c, execproto.ProcessStart, start(func(p *execproto.StartParams) { p.Cwd = "/absent" }), jsonrpc2.InternalError, "/absent")
	refused(c, execproto.ProcessStart, start(func(p *execproto.StartParams) { p.EnforceManagedNetwork = true }), jsonrpc2.InvalidRequest, "managed network")
	refused(c, execproto.ProcessStart, start(func(p *execproto.StartParams) { p.Sandbox = []byte(`{"permissions":{"type":"new"}}`) }), jsonrpc2.InvalidParams, `"new"`)
	must(c, execproto.ProcessStart, shell("p", "cat"))
	refused(c, execproto.ProcessStart, shell("p", "cat"), jsonrpc2.InvalidRequest, "in use")
	refused(c, execproto.ProcessWrite, execproto.WriteParams{ProcessID: "p"}, jsonrpc2.InvalidParams, "writeId")
	refused(c, execproto.ProcessSignal, execproto.SignalParams{ProcessID: "p", Signal: "kill"}, jsonrpc2.InvalidParams, `"kill"`)

	refused(c, execproto.ProcessRead, execproto.ReadParams{ProcessID: "other"}, jsonrpc2.InvalidRequest, `"other"`)
	assert.Equal(t, execproto.UnknownProcess, must(c, execproto.ProcessWrite, execproto.WriteParams{ProcessID: "other", WriteID: "1"}).Status)
	assert.False(t, must(c, execproto.ProcessTerminate, execproto.ProcessRef{ProcessID: "other"}).Running)
}

func TestReadWaitsPagesAndOutlastsTheProcess(t *testing.T) {
	c := connect(t, newServer(t, execserver.Options{}))
	must(c, execproto.ProcessStart, shell("p", "cat; exit 3"))
	assert.Equal(t, execproto.ReadResult{Chunks: []execproto.Event{}, NextSeq: 1}, must(c, execproto.ProcessRead, execproto.ReadParams{ProcessID: "p", WaitMs: 1}))

	for seq, text := range []string{"first", "second"} {
		polled := make(chan execproto.ReadResult)
		go func() {
			result, err := rpc.Call(t.Context(), c.Conn, execproto.ProcessRead, execproto.ReadParams{ProcessID: "p", AfterSeq: uint64(seq), WaitMs: 1 << 62})
			assert.NoError(t, err)
			polled <- result
		}()
		for range 2 { // the repeat is not written
			must(c, execproto.ProcessWrite, execproto.WriteParams{ProcessID: "p", WriteID: text, Chunk: []byte(text)})
		}
		assert.Equal(t, text, string((<-polled).Chunks[0].Chunk))
	}
	must(c, execproto.ProcessWrite, execproto.WriteParams{ProcessID: "p", WriteID: "last", CloseStdin: true})
	for i, n := range c.until(execproto.ProcessClosed) {
		assert.Equal(t, uint64(i+1), n.Seq)
	}

	first := execproto.Event{Seq: 1, Stream: "stdout", Chunk: []byte("first")}
	second := execproto.Event{Seq: 2, Stream: "stdout", Chunk: []byte("second")}
	want := execproto.ReadResult{Chunks: []execproto.Event{first, second}, NextSeq: 5, Exited: true, ExitCode: new(3), Closed: true}
	assert.Equal(t, want, must(c, execproto.ProcessRead, execproto.ReadParams{ProcessID: "p"}))
	want.Chunks, want.NextSeq = want.Chunks[:1], 2
	assert.Equal(t, want, must(c, execproto.ProcessRead, execproto.ReadParams{ProcessID: "p", MaxBytes: new(1)}))
}

func TestOnlyAWindowOfOutputIsKept(t *testing.T) {
	c := connect(t, newServer(t, execserver.Options{}))
	must(c, execproto.ProcessStart, shell("p", "head -c 3000000 /dev/zero"))
	sent, kept := 0, 0
	for _, n := range c.until(execproto.ProcessClosed) {
		sent += len(n.Chunk)
	}
	for _, chunk := range must(c, execproto.ProcessRead, execproto.ReadParams{ProcessID: "p"}).Chunks {
		kept += len(chunk.Chunk)
	}
	assert.Equal(t, 3000000, sent)
	assert.InEpsilon(t, execproto.Window, kept, 0.1)
}

func TestAcknowledgedEndFreesTheProcess(t *testing.T) {
	c := connect(t, newServer(t, execserver.Options{}))
	params := shell("p", "true")
	params.Acknowledged = true
	must(c, execproto.ProcessStart, params)
	c.until(execproto.ProcessClosed)
	assert.True(t, must(c, execproto.ProcessRead, execproto.ReadParams{ProcessID: "p"}).Closed)
	require.NoError(t, c.Notify(t.Context(), execproto.ProcessAcknowledge, execproto.AcknowledgeParams{ProcessID: "p", Seq: 2}))
	testrig.Eventually(t, "the id to be unknown", func() bool {
		_, err := rpc.Call(t.Context(), c.Conn, execproto.ProcessRead, execproto.ReadParams{ProcessID: "p"})
		return err != nil
	})
}

func TestInputThatNobodyReadsIsBounded(t *testing.T) {
	c := connect(t, newServer(t, execserver.Options{}))
	c.sleeper()
	ctx, cancel := context.WithCancel(testrig.Context(t))
	defer cancel()
	failures := make(chan error, 3)
	for id := range cap(failures) {
		go func() {
			params := execproto.WriteParams{ProcessID: "sleeper", WriteID: strconv.Itoa(id), Chunk: bytes.Repeat([]byte("x"), 7<<20)}
			_, err := rpc.Call(ctx, c.Conn, execproto.ProcessWrite, params)
			failures <- err
		}()
	}
	require.ErrorContains(t, <-failures, "at most 16 MiB of input")
	assert.True(t, must(c, execproto.ProcessTerminate, execproto.ProcessRef{ProcessID: "sleeper"}).Running)
	assert.NoError(t, <-failures)
}
