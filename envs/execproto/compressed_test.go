package execproto

import (
	"bytes"
	"errors"
	"io"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agent-sidecar/envs"
)

// A wire is a stream that reads back what was written, and then end.
type wire struct {
	envs.Stream
	sent bytes.Buffer
	end  error
}

func (w *wire) Write(data []byte) (int, error) { return w.sent.Write(data) }

func (w *wire) Read(buffer []byte) (int, error) {
	if w.sent.Len() == 0 {
		return 0, w.end
	}
	return w.sent.Read(buffer)
}

func wrap(w *wire) envs.Stream { return &compressed{Stream: w} }

func compress(t *testing.T, writes ...[]byte) *wire {
	w := &wire{end: io.EOF}
	writer := wrap(w)
	for _, data := range writes {
		n, err := writer.Write(data)
		require.NoError(t, err)
		require.Equal(t, len(data), n)
	}
	return w
}

func text(size int) []byte { return []byte(strings.Repeat("some text\n", size/10+1)[:size]) }

func noise(size int) []byte {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	return data
}

func TestACompressedStreamGivesBackAnyWrites(t *testing.T) {
	sizes := []int{0, 1, 4, 13, 100, 5000, maxBlock - 1, maxBlock, maxBlock + 1, 5 * maxBlock}
	for seed := range uint64(30) {
		random := rand.New(rand.NewPCG(seed, 0))
		var writes [][]byte
		for range 8 {
			writes = append(writes, []func(int) []byte{text, text, noise}[random.IntN(3)](sizes[random.IntN(len(sizes))]))
		}
		got, err := io.ReadAll(iotest.HalfReader(wrap(compress(t, writes...))))
		require.NoError(t, err, seed)
		require.True(t, bytes.Equal(slices.Concat(writes...), got), seed)
	}
}

func TestTextShrinksAlsoAfterNoiseWhichHardlyGrows(t *testing.T) {
	const size = 8 << 20
	assert.Less(t, compress(t, noise(size)).sent.Len(), size+size/10_000)
	assert.Less(t, compress(t, noise(maxBlock), text(size)).sent.Len(), size/5)
}

func TestACompressedStreamThatIsCutShortNeverLooksWhole(t *testing.T) {
	cause := errors.New("the disk is full")
	for _, data := range [][]byte{text(200), noise(200)} {
		for kept := 1; kept < compress(t, data).sent.Len(); kept++ {
			for end, want := range map[error]error{io.EOF: io.ErrUnexpectedEOF, cause: cause} {
				w := compress(t, data)
				w.sent.Truncate(kept)
				w.end = end
				_, err := io.ReadAll(wrap(w))
				require.ErrorIs(t, err, want)
			}
		}
	}
}

func TestABadBlockIsRefused(t *testing.T) {
	for bad, want := range map[string]string{
		"\x00\x01\x00\x01":         "over the limit",
		"\x00\x00\x00\x02\xff\xff": "lz4",
		"\x00\x00\x01\x36\x1fa\x01\x00" + strings.Repeat("\xff", 299) + "\x00\x50abcde": "lz4", // it would give 76 KB
	} {
		w := &wire{end: io.EOF}
		w.sent.WriteString(bad)
		_, err := io.ReadAll(wrap(w))
		assert.ErrorContains(t, err, want)
	}
}
