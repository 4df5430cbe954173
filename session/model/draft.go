package model

import (
	"crypto/rand"
	"slices"
	"strings"
)

// A draft is a reply that is still arriving.
type draft struct {
	Response
	// whole means that the server has said that the reply is complete.
	whole bool
	// over means that nothing more is to be read.
	over bool

	parts []*part
	// kept and shown count the bytes of text in the parts and in the deltas.
	kept, shown int

	observe   func(Event)
	heldKind  Kind
	heldDelta []byte
	think     thinkSplitter
}

// A part is an entry that is still arriving.
type part struct {
	Entry
	text strings.Builder
	// seal, if set, completes the entry once its Text is known.
	seal func(*Entry)
}

func (d *draft) add(e Entry) *part {
	p := &part{Entry: e}
	p.text.WriteString(e.Text)
	d.kept += len(e.Text)
	d.parts = append(d.parts, p)
	return p
}

// extend adds a delta to a part, and shows it unless it belongs to a call.
func (d *draft) extend(p *part, delta string) {
	p.text.WriteString(delta)
	d.kept += len(delta)
	if p.Kind != Call {
		d.show(p.Kind, delta)
	}
}

// show reports a delta, as reasoning if it is in think tags.
func (d *draft) show(kind Kind, delta string) {
	if kind == Assistant {
		var thought string
		thought, delta = d.think.split(delta)
		d.hold(Reasoning, thought)
	}
	d.hold(kind, delta)
}

// hold keeps a delta back until the next flush.
func (d *draft) hold(kind Kind, delta string) {
	if kind != d.heldKind && delta != "" {
		d.flush()
		d.heldKind = kind
	}
	d.heldDelta = append(d.heldDelta, delta...)
	d.shown += len(delta)
}

// flush is called before every wait for the network, so merging delays nothing.
func (d *draft) flush() {
	if len(d.heldDelta) > 0 {
		d.observe(Event{Kind: d.heldKind, Delta: string(d.heldDelta)})
		d.heldDelta = d.heldDelta[:0]
	}
}

// finish turns the parts into entries that can follow history.
func (d *draft) finish(history []*Entry, origin string) Response {
	for _, p := range d.parts {
		e := p.Entry
		e.Text = p.text.String()
		if p.seal != nil {
			p.seal(&e)
		}
		if len(e.Opaque) > 0 {
			e.Origin = origin
		}
		if e.Kind == Assistant {
			var thought string
			if thought, e.Text = splitThought(e.Text); !blank(thought) {
				d.Entries = append(d.Entries, &Entry{Kind: Reasoning, Text: thought})
			}
		}
		if e.Kind == Call {
			d.mendCall(&e, history)
		} else if blank(e.Text) && (e.Kind == Assistant || len(e.Opaque) == 0) {
			continue
		}
		d.Entries = append(d.Entries, &e)
	}
	// Reasoning alone is never sent back, and would part the user's messages into two in a row.
	if !slices.ContainsFunc(d.Entries, func(e *Entry) bool { return e.Kind != Reasoning }) {
		d.Entries = nil
	}
	return d.Response
}

func (d *draft) mendCall(call *Entry, history []*Entry) {
	taken := func(e *Entry) bool { return e.CallID == call.CallID }
	if call.CallID == "" || slices.ContainsFunc(history, taken) || slices.ContainsFunc(d.Entries, taken) {
		call.CallID = "call_" + rand.Text()
	}
	// Some servers leave gpt-oss's own markup round the name.
	call.Name, _, _ = strings.Cut(strings.TrimPrefix(call.Name, "functions."), "<|")
	// Providers refuse a history with any other name in it.
	if call.Name == "" || len(call.Name) > 64 || !plainName(call.Name) {
		call.Name = "invalid_tool_name"
	}
	// Some servers write nothing for a call without arguments, but so does a cut-off one.
	if blank(call.Text) && !call.Freeform && !d.Truncated {
		call.Text = "{}"
	}
}

func plainName(name string) bool {
	return !strings.ContainsFunc(name, func(r rune) bool {
		return (r < 'a' || r > 'z') && (r < 'A' || r > 'Z') && (r < '0' || r > '9') && r != '_' && r != '-'
	})
}
