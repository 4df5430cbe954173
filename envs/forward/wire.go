// Package forward carries TCP connections between this machine's loopback and a port of any
// machine, each over a stream of its own. The far ends of the streams are in envs/local.
package forward

import (
	"context"
	"fmt"
	"io"
	"math"

	"github.com/go-json-experiment/json"

	"agent-sidecar/envs"
	"agent-sidecar/internal/sandbox"
)

// The kinds of stream.
const (
	// LocateStream takes a Target without a Side, and answers with a Server. It connects to nothing.
	LocateStream envs.StreamKind = "portLocate"
	// DialStream takes a Target, and is a connection to it.
	DialStream envs.StreamKind = "portDial"
	// ListenStream takes ListenParams, and listens for as long as it is open. It answers with the
	// port outside the sandbox, as two big-endian bytes, and then with a Ticket for each connection.
	ListenStream envs.StreamKind = "portListen"
	// AcceptStream takes AcceptParams, and is the connection that they name.
	AcceptStream envs.StreamKind = "portAccept"
)

// An Opener is the part of an Environment that a forward needs.
type Opener interface {
	ID() string
	OpenStream(ctx context.Context, kind envs.StreamKind, params any, profile sandbox.Profile) (envs.Stream, error)
}

// A Side says whose server a port means. One number can mean two, since a sandbox may have its own localhost.
type Side string

// EitherSide tries the sandbox first.
const (
	EitherSide Side = ""
	Inside     Side = "sandbox"
	Outside    Side = "machine"
)

// A Target is a port of a machine's localhost, on IPv4 or IPv6.
type Target struct {
	Port uint16 `json:"port"`
	Side Side   `json:"side,omitzero"`
	// Thread, if set, means the sandbox of that thread, and not that of another executor.
	Thread string `json:"thread,omitzero"`
}

// A Server is what listens on a port or, if nothing does, what a command would start there.
type Server struct {
	Side      Side `json:"side"`
	Listening bool `json:"listening"`
	// Direct means that the machine's own programs reach it at 127.0.0.1 as it is.
	Direct bool `json:"direct"`
	// Foreign means that it is in a sandbox that the thread's commands do not share.
	Foreign bool `json:"foreign,omitzero"`
}

// ListenParams say where the far end of a reverse forward listens.
type ListenParams struct {
	// Port is the one in the sandbox, if the stream's profile has a localhost of its own.
	Port uint16 `json:"port"`
	// Outside is the one for all other programs. Zero, or a taken one without Exact, means any.
	Outside uint16 `json:"outside"`
	Exact   bool   `json:"exact,omitzero"`
}

// A Ticket names a connection that waits for its AcceptStream.
type Ticket [16]byte

// AcceptParams claim a connection.
type AcceptParams struct {
	Ticket Ticket `json:"ticket"`
}

// CheckPort refuses a number that is no port.
func CheckPort(number int) (uint16, error) {
	if number < 1 || number > math.MaxUint16 {
		return 0, fmt.Errorf("%d is not a port: that is a number from 1 to 65535", number)
	}
	return uint16(number), nil
}

// Locate finds what listens on a port. If nothing does, it describes a server started under profile.
func Locate(ctx context.Context, machine Opener, port uint16, profile sandbox.Profile) (server Server, err error) {
	const longestAnswer = 4 << 10
	stream, err := machine.OpenStream(ctx, LocateStream, Target{Port: port}, profile)
	if err != nil {
		return server, err
	}
	defer stream.Close()
	answer, err := io.ReadAll(io.LimitReader(stream, longestAnswer))
	if err != nil {
		return server, err
	}
	if err = json.Unmarshal(answer, &server); err == nil && server.Side != Inside && server.Side != Outside {
		err = fmt.Errorf("%s gave the unknown side %q for port %d", machine.ID(), server.Side, port)
	}
	return server, err
}
