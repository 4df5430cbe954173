package execproto

import (
	"fmt"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"agent-sidecar/envs"
	"agent-sidecar/internal/mux"
	"agent-sidecar/internal/rpc"
)

// CanStream says that the executor takes binary frames, which carry byte streams.
const CanStream = "byteStreams"

// A StreamRequest opens a stream.
type StreamRequest struct {
	Kind   string         `json:"kind"`
	Params jsontext.Value `json:"params,omitzero"`
	// Bulk has both ends compress what they write, and open their windows wide.
	Bulk bool `json:"bulk,omitzero"`
	Confined
}

// Wrap returns one end of the stream as its user sees it.
func (r StreamRequest) Wrap(stream *mux.Stream) envs.Stream {
	if !r.Bulk {
		return stream
	}
	stream.ExpectBulk()
	return &compressed{Stream: stream}
}

// NewStreams returns the streams of a connection. Only the executor passes accept.
func NewStreams(conn *rpc.Conn, accept func(stream *mux.Stream, request []byte)) *mux.Link {
	return mux.NewLink(mux.Options{Send: conn.SendFrame, Accept: accept, EncodeCause: encodeCause, DecodeCause: decodeCause})
}

func encodeCause(cause error) []byte {
	encoded, _ := json.Marshal(NewFileError(cause)) // its text is valid UTF-8
	return encoded
}

func decodeCause(encoded []byte) error {
	cause := new(FileError)
	if err := json.Unmarshal(encoded, cause); err != nil {
		return fmt.Errorf("the stream ended with an unreadable cause: %w", err)
	}
	return cause
}
