package mux

import (
	"bytes"
	"io"
	"math/rand/v2"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestAShortcutKeepsTheOrderAndReopensTheWindow(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		source := rand.NewChaCha8([32]byte{})
		random, sent := rand.New(source), make([]byte, 8*pipeWindow)
		_, _ = source.Read(sent)
		from, to := Pipe()
		var received bytes.Buffer
		short := 0
		to.Shortcut(func(data []byte) int {
			n, _ := received.Write(data[:min(len(data), random.IntN(40_000))])
			short += n
			return n
		})
		go func() { _, _ = io.Copy(struct{ io.Writer }{&received}, to) }()

		for rest := sent; len(rest) > 0; {
			n, err := from.Write(rest[:min(len(rest), 20_000)])
			require.NoError(t, err)
			if rest = rest[n:]; random.IntN(4) > 0 {
				synctest.Wait() // the reader has caught up
			}
		}
		require.NoError(t, from.Close())
		synctest.Wait()
		assert.True(t, bytes.Equal(sent, received.Bytes()))
		assert.Greater(t, short, pipeWindow)
		assert.Less(t, short, len(sent))
	})
}
