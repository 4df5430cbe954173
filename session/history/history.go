// Package history holds what a model has been told, and shortens it when it no longer fits.
package history

import (
	"cmp"
	"slices"

	"agent-sidecar/internal/thread"
	"agent-sidecar/session/model"
)

// A History only grows between compactions, so that a provider's cache of its
// start stays good. It belongs to whichever turn is running, and has no lock.
type History struct {
	entries []*model.Entry
	memo    model.Memo
	briefed map[string]string // by topic, what the model was last told
	gauge   gauge

	mask   func(string) string
	masked int // how many entries have been through mask
}

// New returns a History that shows a model nothing that has not been through mask.
func New(mask func(string) string) *History {
	return &History{mask: mask, briefed: map[string]string{}}
}

// Restore starts from stored entries, for which the provider had counted tokens.
func (h *History) Restore(entries []*model.Entry, tokens int) {
	h.entries = entries
	h.gauge.note(thread.Usage{Input: tokens}, len(entries))
	for _, e := range entries {
		if isBriefing(e) {
			h.briefed[e.Name] = e.Text
		}
	}
}

// Append adds entries.
func (h *History) Append(entries ...*model.Entry) { h.entries = append(h.entries, entries...) }

// Entries returns the history for a request. New entries are masked only now,
// so that a secret that was found after a command printed it is masked too.
func (h *History) Entries() []*model.Entry {
	for ; h.masked < len(h.entries); h.masked++ {
		// The model's own words must go back to it as they came.
		if entry := h.entries[h.masked]; !entry.FromModel() {
			masked := *entry
			masked.Text = h.mask(entry.Text)
			h.entries[h.masked] = &masked
		}
	}
	return h.entries
}

// Memo carries a client's work over from one request to the next.
func (h *History) Memo() *model.Memo { return &h.memo }

// Brief returns an entry that tells the model of a topic, or nil if that is no news.
// An empty text is news only if something has to be taken back, with retraction.
func (h *History) Brief(topic, text, retraction string) *model.Entry {
	if text == "" && h.briefed[topic] == "" {
		return nil
	}
	if text = h.mask(Element(topic, cmp.Or(text, retraction))); h.briefed[topic] == text {
		return nil
	}
	h.briefed[topic] = text
	return &model.Entry{Kind: model.Context, Name: topic, Text: text}
}

// Briefed returns what the model was last told of a topic.
func (h *History) Briefed(topic string) string { return h.briefed[topic] }

// Counted notes the provider's count for a reply that is about to be appended.
func (h *History) Counted(reply model.Response) {
	h.gauge.note(reply.Usage, len(h.entries)+len(reply.Entries))
}

// Full reports whether it is time to compact.
func (h *History) Full(info thread.ModelInfo, overhead int) bool {
	return h.gauge.full(h.Tokens(overhead), info)
}

// Tokens guesses the size of the next request, whose instructions and tools take overhead.
func (h *History) Tokens(overhead int) int { return h.gauge.level(h.entries, overhead) }

// BriefingTokens guesses the size of the briefings that a compacted history would start with.
func (h *History) BriefingTokens() (tokens int) {
	for _, text := range h.briefed {
		tokens += model.EstimateTokens([]*model.Entry{{Text: text}})
	}
	return tokens
}

// Conversation returns the entries that a compaction has to sum up: all but the briefings.
func (h *History) Conversation() []*model.Entry {
	return slices.DeleteFunc(slices.Clone(h.Entries()), isBriefing)
}

// Replace starts again from a condensed conversation. It puts before that what brief
// returns, for which every topic is news again.
func (h *History) Replace(condensed []*model.Entry, brief func() []*model.Entry) {
	clear(h.briefed)
	h.entries, h.masked, h.gauge = append(brief(), condensed...), 0, gauge{compacted: true}
}
