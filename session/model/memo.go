package model

import (
	"bytes"
	"fmt"
	"slices"

	"github.com/go-json-experiment/json"
)

// A Memo keeps a conversation's history in its provider's format, so that each
// entry is encoded once and the prefix that providers cache stays the same. It
// also keeps what the provider has refused. The zero value is ready for use, by
// one request at a time.
type Memo struct {
	dialect dialect
	standIn map[*Entry]*Entry // for entries whose reasoning the provider would not take
	images  refusedImages

	entries []*Entry
	encoded []byte // messages, each after a comma
	marks   []mark // where each run ends
}

// A mark is a position in both a Memo's entries and their encoding.
type mark struct{ entries, bytes int }

// A dialect is all that the encoding of a request depends on, beside its format.
type dialect struct {
	origin string
	quirks
}

// address starts afresh, with the quirks that are known beforehand, when requests go to another origin.
func (m *Memo) address(origin string, known quirks) {
	if m.dialect.origin != origin {
		*m = Memo{dialect: dialect{origin, known}}
	} else if len(m.images.guesses) > 0 { // the last request ended before that guess was settled
		m.images.guesses = nil
		m.rewind(0)
	}
}

// body returns a request's body in pieces, which later calls leave untouched.
func (m *Memo) body(f format, req *Request) ([][]byte, error) {
	if err := m.update(f, req.History); err != nil {
		return nil, err
	}
	head, err := json.Marshal(f.envelope(req, m.dialect), lenient())
	if err != nil {
		return nil, fmt.Errorf("encoding the request: %w", err)
	}
	head, tail := head[:len(head)-len("]}")], head[len(head)-len("]}"):]
	history := m.encoded
	if bytes.HasSuffix(head, []byte("[")) {
		history = bytes.TrimPrefix(history, []byte(","))
	}
	return [][]byte{head, history, tail}, nil
}

// update encodes the part of history that is new.
func (m *Memo) update(f format, history []*Entry) error {
	same := 0
	for same < min(len(history), len(m.entries)) && history[same] == m.entries[same] {
		same++
	}
	if m.dialect.learnReasoningContent(history[same:]) {
		same = 0
	}
	// A run that has grown is encoded again, since it may be a single message.
	if 0 < same && same < len(history) && history[same].FromModel() == history[same-1].FromModel() {
		same--
	}
	m.rewind(same)

	for rest := history[len(m.entries):]; len(rest) > 0; {
		length := slices.IndexFunc(rest, func(e *Entry) bool { return e.FromModel() != rest[0].FromModel() })
		if length < 0 {
			length = len(rest)
		}
		if err := m.appendRun(f, rest[:length]); err != nil {
			m.rewind(0)
			return fmt.Errorf("encoding the history: %w", err)
		}
		rest = rest[length:]
	}
	return nil
}

// rewind forgets every run that reaches beyond the first n entries.
func (m *Memo) rewind(n int) {
	for len(m.marks) > 0 && m.marks[len(m.marks)-1].entries > n {
		m.marks = m.marks[:len(m.marks)-1]
	}
	var end mark
	if len(m.marks) > 0 {
		end = m.marks[len(m.marks)-1]
	}
	m.entries = slices.Delete(m.entries, end.entries, len(m.entries))
	if end.bytes < len(m.encoded) {
		// The transport may still be reading an abandoned request.
		m.encoded = slices.Clone(m.encoded[:end.bytes])
	}
}

func (m *Memo) appendRun(f format, run []*Entry) error {
	out := bytes.NewBuffer(m.encoded)
	for _, message := range m.messages(f, run) {
		out.WriteByte(',')
		if err := json.MarshalWrite(out, message, lenient()); err != nil {
			return err
		}
	}
	m.encoded = out.Bytes()
	m.entries = append(m.entries, run...)
	m.marks = append(m.marks, mark{len(m.entries), len(m.encoded)})
	return nil
}

// messages leaves out of a run what no provider accepts: another's reasoning,
// reasoning that led to nothing, and blank messages.
func (m *Memo) messages(f format, run []*Entry) []any {
	var results, kept []*Entry
	for _, e := range run {
		if other, ok := m.standIn[e]; ok {
			e = other
		}
		switch e = m.images.without(e); {
		case e.Kind == Result:
			results = append(results, e)
		case e.Kind == Reasoning:
			if m.dialect.owns(e) {
				kept = append(kept, e)
			}
		case e.Kind == Call || !blank(e.Text) || len(e.Images) > 0:
			kept = append(kept, e)
		}
	}
	for len(kept) > 0 && kept[len(kept)-1].Kind == Reasoning {
		kept = kept[:len(kept)-1]
	}
	switch {
	case len(results)+len(kept) == 0:
		return nil
	case run[0].FromModel():
		return f.reply(kept, m.dialect)
	}
	return f.prompt(results, kept, m.dialect)
}

// concede changes how the request is written, if f refuses a part that the
// conversation can do without. Otherwise one such part would end the thread.
func (m *Memo) concede(f *fault, wire format, req *Request) bool {
	if !f.aboutContent() {
		return false
	}
	said, d := f.code+" "+f.param+" "+f.message, m.dialect
	if quirk := d.lesson(said, wire, req); quirk != 0 {
		return m.adopt(d.quirks | quirk)
	}
	switch {
	case mentions(said, "encrypted", "signature", "thinking block", "thinking` block", "'reasoning' item"):
		// A message's id is not reasoning, but is refused without the reasoning before it.
		reasoning := func(e *Entry) bool { return e.Kind != Assistant && d.owns(e) && m.standIn[e] == nil }
		return slices.ContainsFunc(req.History, reasoning) && m.dropReasoning(req.History)
	case mentions(said, "image", "multimodal"):
		m.rewind(0)
		return m.images.guess(req.History)
	case mentions(said, "reasoning") && wire == (chatFormat{}):
		return slices.ContainsFunc(req.History, d.owns) && m.adopt(d.quirks|noReasoning)
	}
	return false
}

// adopt writes requests with these quirks from now on, and reports whether that is a change.
func (m *Memo) adopt(q quirks) bool {
	if q == m.dialect.quirks {
		return false
	}
	m.dialect.quirks = q
	m.rewind(0)
	return true
}

// dropReasoning gives a stand-in without provider state to each entry that has none yet.
func (m *Memo) dropReasoning(history []*Entry) bool {
	if m.standIn == nil {
		m.standIn = map[*Entry]*Entry{}
	}
	before := len(m.standIn)
	for _, e := range history {
		if m.standIn[e] == nil && m.dialect.owns(e) {
			other := *e
			other.Opaque = nil
			m.standIn[e] = &other
		}
	}
	m.rewind(0)
	return len(m.standIn) > before
}

// owns reports whether e has provider state that may be replayed.
func (d dialect) owns(e *Entry) bool { return e.Origin == d.origin && len(e.Opaque) > 0 }
