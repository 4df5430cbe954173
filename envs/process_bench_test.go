package envs_test

import (
	"io"
	"testing"

	"github.com/stretchr/testify/require"

	"agent-sidecar/envs"
	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/sandbox"
)

// benchmarkEach measures both ends of a remote Environment together.
func benchmarkEach(b *testing.B, measure func(*testing.B, envs.Environment)) {
	for _, name := range []string{"local", "remote"} {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			measure(b, ourEnvironments[name](b))
		})
	}
}

func run(b *testing.B, env envs.Environment, cmd machine.Command, outputSize int) {
	process, err := env.Start(b.Context(), cmd, sandbox.Unconfined())
	size := 0
	for event := (machine.Event{}); err == nil; size += len(event.Data) {
		event, err = process.Next(b.Context())
	}
	require.Equal(b, io.EOF, err)
	require.Equal(b, outputSize, size)
}

func benchmarkRuns(b *testing.B, cmd machine.Command, outputSize int) {
	benchmarkEach(b, func(b *testing.B, env envs.Environment) {
		b.SetBytes(int64(outputSize))
		for b.Loop() {
			run(b, env, cmd, outputSize)
		}
	})
}

func BenchmarkTrue(b *testing.B) {
	benchmarkRuns(b, machine.Command{Argv: []string{"true"}, Cwd: "/"}, 0)
}

// Each background job adds a little to the cost of every other command.
func BenchmarkTrueBesideBackgroundJobs(b *testing.B) {
	env := ourEnvironments["local"](b)
	for range 256 {
		run(b, env, script(b, "sleep 1000 >/dev/null 2>&1 &"), 0)
	}
	for b.Loop() {
		run(b, env, machine.Command{Argv: []string{"true"}, Cwd: "/"}, 0)
	}
}

func BenchmarkPipeFlood(b *testing.B) {
	benchmarkRuns(b, script(b, "head -c 64000000 /dev/zero"), 64000000)
}

func BenchmarkTerminalFlood(b *testing.B) {
	benchmarkRuns(b, onTerminal(script(b, "head -c 16000000 /dev/zero")), 16000000)
}

func BenchmarkKeystroke(b *testing.B) {
	benchmarkEach(b, func(b *testing.B, env envs.Environment) {
		process, err := env.Start(b.Context(), onTerminal(script(b, "stty -icanon; printf x; cat >/dev/null")), sandbox.Unconfined())
		require.NoError(b, err)
		for b.Loop() {
			event, err := process.Next(b.Context())
			require.NoError(b, err)
			require.NoError(b, process.Write(b.Context(), event.Data))
		}
	})
}
