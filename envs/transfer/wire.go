package transfer

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash"
	"io"

	"github.com/cespare/xxhash/v2"
	"github.com/go-json-experiment/json"

	"agent-sidecar/envs"
	"agent-sidecar/internal/machine"
)

// The streams of a copy. A value on them is what WriteValue writes. Content is the bytes of the
// listed files from some offset on, followed by the Checksum of all of them.
const (
	// ListStream takes a value of names if its params say so, and gives a Listing.
	ListStream envs.StreamKind = "listFiles"
	// SendStream takes a value of entries, and gives their content.
	SendStream envs.StreamKind = "sendFiles"
	// ReceiveStream takes a value of entries and then their content, and ends cleanly once
	// they are in place. If its input ends early it drops what it has; if it is aborted it keeps that.
	ReceiveStream envs.StreamKind = "receiveFiles"
	// SettleStream follows a ReceiveStream that had a shelf. It takes a value of names, and gives a machine.Swap for each.
	SettleStream envs.StreamKind = "settleCopy"
)

// ListParams ask for all that is at Path or, with Chosen, for the names that follow.
type ListParams struct {
	Path   machine.Path `json:"path"`
	Chosen bool         `json:"chosen,omitzero"`
}

// A Listing is what a machine has at a path. It has no entries if nothing is there.
type Listing struct {
	Root    machine.Path `json:"root"` // the path, with links followed
	Entries []Entry      `json:"entries"`
	// Hidden counts what the profile keeps out of Entries. A folder counts as one.
	Hidden int `json:"hidden,omitzero"`
	// MissingDirs counts the folders above Root that do not exist.
	MissingDirs int `json:"missingDirs,omitzero"`
}

// SendParams name a Listing's root, and where in the content to start.
type SendParams struct {
	Root   machine.Path `json:"root"`
	Offset int64        `json:"offset,omitzero"`
}

// ReceiveParams name where Top goes.
type ReceiveParams struct {
	Root machine.Path `json:"root"`
	// Resume has the machine answer the entries with a value: the offset up to which it has their content.
	Resume bool           `json:"resume,omitzero"`
	Watch  *machine.Watch `json:"watch,omitzero"`
	// Shelf, if set, is a new id under which the machine keeps the files that are replaced.
	Shelf string `json:"shelf,omitzero"`
}

// SettleParams are those of a ReceiveStream that has ended.
type SettleParams struct {
	Root  machine.Path `json:"root"`
	Shelf string       `json:"shelf"`
}

// Checksum returns the hash that guards the content against damage.
func Checksum() hash.Hash { return xxhash.New() }

// maxValue is far above what MaxEntries take.
const maxValue = 512 << 20

// WriteValue writes the length of value's JSON in four bytes, and then the JSON.
func WriteValue(w io.Writer, value any) error {
	encoded, err := json.Marshal(value)
	if err != nil {
		return err
	} else if len(encoded) > maxValue {
		return ErrTooMany
	}
	if _, err := w.Write(binary.BigEndian.AppendUint32(nil, uint32(len(encoded)))); err != nil {
		return err
	}
	_, err = w.Write(encoded)
	return err
}

// ReadValue undoes WriteValue, and reads no further.
func ReadValue[T any](r io.Reader) (value T, err error) {
	var size uint32
	if err := binary.Read(r, binary.BigEndian, &size); errors.Is(err, io.EOF) {
		return value, io.ErrUnexpectedEOF
	} else if err != nil {
		return value, err
	} else if size > maxValue {
		return value, fmt.Errorf("a value of %d bytes is over the limit of %d", size, maxValue)
	}
	err = json.UnmarshalRead(io.LimitReader(r, int64(size)), &value)
	return value, err
}
