package mux

import (
	"bytes"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestAQueueGivesBackWhatItGotAndKeepsNoSpareRoom(t *testing.T) {
	source := rand.NewChaCha8([32]byte{1})
	random := rand.New(source)
	sizes := []int{0, 1, 1000, blockSize - 1, blockSize, blockSize + 1, 3 * blockSize}
	var q queue
	var model bytes.Buffer
	for range 2000 {
		data := make([]byte, sizes[random.IntN(len(sizes))])
		if random.IntN(2) == 0 {
			_, _ = source.Read(data)
			q.put(data)
			model.Write(data)
		} else {
			require.True(t, bytes.Equal(model.Next(len(data)), data[:q.take(data)]))
		}
		require.Equal(t, model.Len(), q.size)
		require.LessOrEqual(t, len(q.blocks), min(q.size, q.size/blockSize+2))
	}
}
