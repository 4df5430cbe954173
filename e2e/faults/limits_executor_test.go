//go:build faults

package faults

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/coder/websocket"
	"github.com/stretchr/testify/require"

	"agent-sidecar/editors/harness/stage"
	"agent-sidecar/envs/transport"
	"agent-sidecar/internal/rpc"
	"agent-sidecar/internal/testrig"
)

// An executor is an exec-server on stdio, with a session.
type executor struct{ *peer }

func (s setup) executor(t *testing.T) executor {
	x := executor{s.start(t, "exec-server")}
	x.must("initialize", object{"clientName": "limits"})
	x.write(object{"method": "initialized"})
	return x
}

func (x executor) uri(name string) string { return "file://" + x.Path(name) }

func (x executor) spawn(id any, tty bool, script string) string {
	return x.call("process/start", object{
		"processId": fmt.Sprint(id), "argv": []string{"sh", "-c", script}, "cwd": x.uri("."),
		"env": object{"PATH": os.Getenv("PATH")}, "tty": tty, "pipeStdin": true,
	})
}

// print runs a process that prints size bytes, to its end.
func (x executor) print(id any, size int) {
	require.Contains(x.t, x.spawn(id, false, fmt.Sprintf("exec dd if=/dev/zero bs=%d count=1 status=none", size)), answered)
	x.await("process/closed")
}

func input(writeID any, text string) object {
	return object{"processId": "p", "writeId": fmt.Sprint(writeID), "chunk": []byte(text)}
}

// lastOf makes count calls, of which all but the last must succeed.
func lastOf(t *testing.T, count int, call func(i int) string) string {
	for i := range count - 1 {
		require.Contains(t, call(i), answered)
	}
	return call(count - 1)
}

// exchange sends one request of the given size, and returns the answer.
func exchange(transport rpc.Transport, size int) string {
	defer transport.Close()
	_ = transport.WriteMessages([]byte(padded(requestHead, requestTail, size))) // reading tells why
	answer, err := transport.ReadMessage()
	return outcome(string(answer), err)
}

func TestLimitsOfAnExecutorsProcesses(t *testing.T) {
	const idle = "exec sleep infinity"
	tryLimits(t, []limit{
		{name: "processes", edge: 1024, accepted: answered, refusal: "1024 processes", try: func(t *testing.T, n int) string {
			x := setup{}.executor(t)
			return lastOf(t, n, func(i int) string { return x.spawn(i, false, idle) })
		}},
		{name: "unanswered requests", edge: 4096, accepted: answered, refusal: "4096 unanswered", try: func(t *testing.T, n int) string {
			x := setup{}.executor(t)
			x.spawn("p", false, idle)
			for range n - 1 {
				x.request("process/read", object{"processId": "p", "waitMs": testrig.Patience.Milliseconds()})
			}
			return x.call("environment/status", nil)
		}},
		{name: "waiting input", edge: 16 * miB, accepted: "stdinClosed", refusal: "16 MiB", try: func(t *testing.T, n int) string {
			const overhead = 128
			x := setup{}.executor(t)
			x.spawn("p", false, idle)
			x.request("process/write", input(1, filled(miB-overhead)))
			second := x.request("process/write", input(2, filled(n-miB-overhead)))
			x.request("process/terminate", object{"processId": "p"})
			return x.await(second)
		}},
		{name: "remembered writes", edge: 4096, accepted: `"exitCode":1`, refusal: `"exitCode":0`, try: func(t *testing.T, n int) string {
			x := setup{}.executor(t)
			x.spawn("p", false, "grep again")
			lastOf(t, n, func(i int) string { return x.call("process/write", input(i, "once\n")) })
			x.must("process/write", input(0, "again\n"))
			x.request("process/write", object{"processId": "p", "writeId": "last", "closeStdin": true})
			return x.await("process/exited")
		}},
		{name: "a typed line", edge: 4095, accepted: `"exitCode":0`, refusal: "only 4095 bytes", try: func(t *testing.T, n int) string {
			x := setup{}.executor(t)
			x.spawn("p", true, fmt.Sprintf("read line; read last; test ${#line} = %d", n))
			answer := x.call("process/write", input(1, filled(n)+"\n"))
			x.request("process/write", input(2, "\n\n"))
			return answer + x.await("process/exited")
		}},
		// An event counts 128 bytes more than its output, and the kernel decides how many there are.
		{name: "the window", edge: miB - 32*kiB, past: miB, accepted: "ok true", refusal: "ok false", try: func(t *testing.T, n int) string {
			x := setup{}.executor(t)
			x.print("p", n)
			return outcome(strings.Contains(x.must("process/read", object{"processId": "p"}), `{"seq":1,`), nil)
		}},
	})
}

func TestLimitsOfFinishedProcesses(t *testing.T) {
	t.Parallel()
	x := setup{}.executor(t)
	isKept := func(id string) bool {
		return strings.Contains(x.call("process/read", object{"processId": id, "maxBytes": 1}), answered)
	}
	for i := range 16 {
		x.print(i, 1_000_000)
	}
	require.True(t, isKept("0"))
	x.print("past 16 MiB", 1_000_000)
	testrig.Eventually(t, "the oldest to be forgotten", func() bool { return !isKept("0") })
	require.True(t, isKept("1"))
}

func TestLimitsOfAnExecutorsFiles(t *testing.T) {
	batch := func(method, member string, entry func(uri string) any) func(*testing.T, int) string {
		return func(t *testing.T, n int) string {
			x := setup{}.executor(t)
			return x.call(method, object{member: slices.Repeat([]any{entry(x.uri("missing"))}, n)})
		}
	}
	path, read := func(uri string) any { return uri }, func(uri string) any { return object{"path": uri} }
	open := func(x executor, id, mode string) string {
		return x.call("fs/open", object{"handleId": id, "path": x.uri("a"), "mode": mode})
	}
	withFile := func(size int) setup { return setup{sizes: map[string]int{"a": size}} }
	commit := func(x executor, id string) string { return x.call("fs/commit", object{"commitId": id}) }

	tryLimits(t, []limit{
		{name: "a batch of metadata", edge: 1024, accepted: answered, refusal: "1024 paths", try: batch("fs/getMetadataBatch", "paths", path)},
		{name: "a batch of reads", edge: 1024, accepted: answered, refusal: "1024 paths", try: batch("fs/readBatch", "reads", read)},
		{name: "a watch's paths", edge: 1024, accepted: answered, refusal: "1024 paths", try: batch("fs/watchMissing", "missing", path)},
		{name: "a batch's data", edge: 32 * miB, endless: true, accepted: `="}]`, refusal: `"more":true`, try: func(t *testing.T, n int) string {
			x := withFile(n).executor(t)
			return x.call("fs/readBatch", object{"reads": []any{read(x.uri("a"))}, "limit": n})
		}},
		{name: "a whole file", edge: 48*miB - kiB, endless: true, accepted: answered, refusal: "64 MiB", try: func(t *testing.T, n int) string {
			x := withFile(n).executor(t)
			return x.call("fs/readFile", object{"path": x.uri("a")})
		}},
		{name: "watches", edge: 8, accepted: `"watching":true`, refusal: `"watching":false`, try: func(t *testing.T, n int) string {
			x := setup{}.executor(t)
			return lastOf(t, n, func(i int) string {
				return x.call("fs/watchMissing", object{"watchId": i, "missing": []string{x.uri("missing")}})
			})
		}},

		{name: "handles", edge: 128, accepted: answered, refusal: "128 open handles", try: func(t *testing.T, n int) string {
			x := withFile(0).executor(t)
			return lastOf(t, n, func(i int) string { return open(x, fmt.Sprint(i), "read") })
		}},
		{name: "a handle's id", edge: 32, accepted: answered, refusal: "1 to 32 bytes", try: func(t *testing.T, n int) string {
			return open(withFile(0).executor(t), filled(n), "read")
		}},
		{name: "a block to read", edge: miB, endless: true, accepted: answered, refusal: "1048576 bytes", try: func(t *testing.T, n int) string {
			x := withFile(n).executor(t)
			open(x, "h", "read")
			return x.call("fs/readBlock", object{"handleId": "h", "len": n})
		}},
		{name: "a block to write", edge: miB, accepted: answered, refusal: "1048576 bytes", try: func(t *testing.T, n int) string {
			x := setup{}.executor(t)
			open(x, "h", "replace")
			return x.call("fs/writeBlock", object{"handleId": "h", "chunk": make([]byte, n)})
		}},

		{name: "uploads", edge: 256 * miB, accepted: answered, refusal: "256 MiB", try: func(t *testing.T, n int) string {
			x, chunk := setup{memory: roomy}.executor(t), make([]byte, 32*miB)
			return lastOf(t, (n-1)/len(chunk)+1, func(i int) string {
				return x.call("fs/upload", object{"commitId": "c", "chunk": chunk[:min(len(chunk), n-i*len(chunk))]})
			})
		}},
		{name: "a commit's id", edge: 64, accepted: answered, refusal: "1 to 64 bytes", try: func(t *testing.T, n int) string {
			return commit(setup{}.executor(t), filled(n))
		}},
		{name: "remembered commits", edge: 1024, accepted: `"result":{}`, refusal: `"unseen":true`, try: func(t *testing.T, n int) string {
			x := setup{}.executor(t)
			lastOf(t, n, func(i int) string { return commit(x, fmt.Sprint(i)) })
			return x.call("fs/commitOutcome", object{"commitId": "0"})
		}},
	})
}

func TestLimitsOfAWalk(t *testing.T) {
	walk := func(x executor, option string, n int) string {
		options := object{"maxDepth": 64, "maxDirectories": 10_000, "maxEntries": 50_000}
		options[option] = n
		return x.call("fs/walk", object{"path": x.uri("."), "options": options})
	}
	asking := func(option string) func(*testing.T, int) string {
		return func(t *testing.T, n int) string { return walk(setup{}.executor(t), option, n) }
	}
	const whole, cut = `"truncated":false`, `"truncated":true`
	tryLimits(t, []limit{
		{name: "the depth asked for", edge: 64, accepted: answered, refusal: "0 to 64", try: asking("maxDepth")},
		{name: "the folders asked for", edge: 10_000, accepted: answered, refusal: "1 to 10000", try: asking("maxDirectories")},
		{name: "the entries asked for", edge: 50_000, accepted: answered, refusal: "1 to 50000", try: asking("maxEntries")},
		{name: "the depth found", edge: 64, accepted: "/leaf", refusal: `"kind":"directory"}]`, try: func(t *testing.T, n int) string {
			return walk(setup{files: stage.Files{strings.Repeat("d/", n) + "leaf": ""}}.executor(t), "maxDepth", 64)
		}},
		{name: "the folders found", edge: 10_000, accepted: whole, refusal: cut, try: func(t *testing.T, n int) string {
			x := setup{}.executor(t)
			for i := range n - 1 { // the top is one
				require.NoError(t, os.Mkdir(x.Path(fmt.Sprint(i)), 0o755))
			}
			return walk(x, "maxDirectories", 10_000)
		}},
		{name: "the entries found", edge: 50_000, accepted: whole, refusal: cut, try: func(t *testing.T, n int) string {
			x := setup{}.executor(t)
			crowd(t, x.Path("."), n)
			answer := walk(x, "maxEntries", 50_000)
			require.Equal(t, 50_000, strings.Count(answer, `"kind"`))
			return answer
		}},
	})
}

func TestLimitsOfALink(t *testing.T) {
	const listen = "exec-server --listen ws://127.0.0.1:0 "
	noise := func(n int) string { return fmt.Sprintf("#!/bin/sh\nyes | head -c %d\necho\n", n-1) }
	tryLimits(t, []limit{
		{name: "a websocket's message", edge: 64 * miB, accepted: requestRead, refusal: "64 MiB", try: func(t *testing.T, n int) string {
			url := setup{}.start(t, listen+"--ws-auth none").await("ws://")
			conn, _, err := websocket.Dial(testrig.Context(t), url, nil) //nolint:bodyclose // the library does
			require.NoError(t, err)
			return exchange(transport.Websocket(conn), n)
		}},
		{name: "a token's file", edge: 8 * kiB, accepted: "ws://", refusal: "8 KiB", try: func(t *testing.T, n int) string {
			return setup{files: stage.Files{"token": filled(n)}}.start(t, listen+"--ws-token-file token").await("\n")
		}},
		{name: "a launcher's noise", edge: 64 * kiB, accepted: succeeded, refusal: "64 KiB", try: func(t *testing.T, n int) string {
			return setup{home: stage.Files{
				"launch":            noise(n) + "exec " + testrig.Binary(t) + " exec-server",
				"environments.toml": "[[environments]]\nid = 'far'\nprogram = './launch'",
			}}.run(t, "env check far")
		}},
		{name: "a login's noise", edge: 64 * kiB, accepted: succeeded, refusal: "64 KiB", try: func(t *testing.T, n int) string {
			// The shell's own namespace ends the detached executor with it.
			s := setup{home: stage.Files{
				"ssh":               noise(n) + "exec unshare --pid --kill-child --mount-proc sh",
				"environments.toml": "[[environments]]\nid = 'far'\nssh = 'far.invalid'",
			}}
			set := s.stage(t)
			cmd := s.command(t, set, "env check far")
			cmd.Env = append(cmd.Env, "PATH="+set.Home+":"+os.Getenv("PATH"))
			return finish(t, cmd)
		}},
	})
}
