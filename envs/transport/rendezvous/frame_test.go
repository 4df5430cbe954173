package rendezvous

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestFrameFormat(t *testing.T) {
	const head = "\x08\x01\x12\x01s"
	data := frame{"s", dataFrame, 300, []byte("hi")}
	assert.Equal(t, head+"\x2a\x09\x08\xac\x02\x18\x01\x22\x02hi", string(data.encode()))

	for raw, want := range map[string]frame{
		string(data.encode()):                data,
		head + "\x18\x07\x4a\x00":            {stream: "s"}, // an ack number and a heartbeat
		head + "\x2a\x06\x18\x01\x22\x02hi":  {"s", dataFrame, 0, []byte("hi")},
		head + "\x7d1234\x42\x05\x0a\x03bye": reset("s", "bye"),
	} {
		got, err := decodeFrame([]byte(raw))
		require.NoError(t, err)
		assert.Equal(t, want, got)
	}
	for _, raw := range []string{"", "\x08\x02\x12\x01s", head + "\x2a\x7f", head + "\x2a\x02\x18\x02", head + "\x80"} {
		_, err := decodeFrame([]byte(raw))
		assert.ErrorIs(t, err, errBadFrame, "%q", raw)
	}
}

func FuzzDecodeFrame(f *testing.F) {
	f.Add(frame{"s", dataFrame, 7, []byte("hi")}.encode())
	f.Fuzz(func(t *testing.T, raw []byte) {
		if first, err := decodeFrame(raw); err == nil && first.kind == dataFrame {
			again, err := decodeFrame(first.encode())
			require.NoError(t, err)
			assert.Equal(t, first.encode(), again.encode())
		}
	})
}
