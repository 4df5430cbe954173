package model

import (
	"io"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func collect(t *testing.T, r io.Reader) (all []string) {
	t.Helper()
	for data, err := range events(r) {
		require.NoError(t, err)
		all = append(all, string(data))
	}
	return all
}

func TestEventsReadTheSameHoweverTheyAreWritten(t *testing.T) {
	for _, stream := range []string{
		"data: a\n\ndata: b\ndata: c\n\n",
		"\uFEFFdata:a\r\n\r\ndata:b\r\ndata:c\r\n\r\n",
		": keep-alive\n\nevent: x\nid: 1\ndata: a\n\n\n\ndata:\n\nretry: 5\ndata: b\n: within\ndata: c",
	} {
		assert.Equal(t, []string{"a", "b\nc"}, collect(t, strings.NewReader(stream)), "%q", stream)
	}
}

// FuzzStream wants the same events from any split of the bytes, and from any
// reply a history that can be sent back.
func FuzzStream(f *testing.F) {
	f.Add("data: {\"choices\":[{\"delta\":{\"reasoning_details\":[{\"type\":{}}],\"tool_calls\":[{\"function\":{\"arguments\":[]}}]}}]}\r\n\r\ndata: [DONE]")
	f.Add("data: {\"type\":\"response.completed\",\"response\":{\"output\":[{\"type\":\"reasoning\",\"content\":[{}]},{\"type\":\"custom_tool_call\"}]}}\n\n")
	f.Add("data: {\"type\":\"content_block_start\",\"content_block\":{\"type\":\"thinking\"}}\n\ndata: {\"type\":\"message_stop\"}\n\n")
	f.Fuzz(func(t *testing.T, stream string) {
		require.Equal(t, collect(t, strings.NewReader(stream)), collect(t, iotest.OneByteReader(strings.NewReader(stream))))
		for _, format := range []format{responsesFormat{}, chatFormat{}, anthropicFormat{}} {
			reply := &draft{observe: func(Event) {}}
			if (&client{format: format}).read(strings.NewReader(stream), reply) == nil {
				_, err := new(Memo).body(format, &Request{History: Mend(reply.finish(nil, "here").Entries)})
				require.NoError(t, err)
			}
		}
	})
}
