package history

import (
	"slices"
	"sort"
	"strings"

	"agent-sidecar/internal/termtext"
	"agent-sidecar/session/model"
)

const (
	// MinRoom is the smallest record that is worth a summary, in bytes.
	MinRoom = 1 << 10
	// minExcerpt is the least that a record keeps of an entry, in bytes.
	minExcerpt = 200
	// maxTail is the most that a compaction keeps of the latest steps, in bytes.
	maxTail = 32 << 10

	summaryPreface = "The conversation so far has been replaced by these notes of yours. Carry on from them.\n\n"
)

// isBriefing reports whether e tells of circumstances, under the topic that is its Name.
func isBriefing(e *model.Entry) bool { return e.Kind == model.Context && e.Name != "" }

// Recount writes a history as text of about room bytes at most. The longest
// entries are shortened first, and the user's words and earlier notes last.
func Recount(history []*model.Entry, room int) string {
	history = slices.DeleteFunc(slices.Clone(history), func(e *model.Entry) bool { return e.Kind == model.Reasoning })
	share := func(e *model.Entry, excerpt int) int {
		if e.Kind == model.User || e.Kind == model.Context {
			return 8 * excerpt
		}
		return excerpt
	}
	excerpt := minExcerpt + sort.Search(room, func(extra int) bool {
		const markup = 80
		size := 0
		for _, e := range history {
			size += min(len(e.Text), share(e, minExcerpt+extra+1)) + markup
		}
		return size > room
	})

	parts := make([]string, len(history))
	for i, e := range history {
		var attributes []string
		if e.Name != "" {
			attributes = []string{"tool", e.Name}
		}
		text := termtext.Shorten(e.Text, share(e, excerpt)) + strings.Repeat("\n[an image]", len(e.Images))
		parts[i] = Element(string(e.Kind), text, attributes...)
	}
	return termtext.Shorten(strings.Join(parts, "\n"), room)
}

// Condense returns what follows from a summary: the user's latest request in
// their own words, the summary, and the last steps as they were. cut means that
// a message that the model has yet to answer had to be shortened.
func Condense(history []*model.Entry, summary string, room int) (condensed []*model.Entry, cut bool) {
	answered := len(history)
	for answered > 0 && (history[answered-1].Kind == model.User || history[answered-1].Kind == model.Context) {
		answered--
	}
	history, unanswered := history[:answered], slices.DeleteFunc(slices.Clone(history[answered:]), IsSummary)
	tail := tailStart(history, min(room/4, maxTail))

	isUser := func(e *model.Entry) bool { return e.Kind == model.User }
	if !slices.ContainsFunc(unanswered, isUser) && !slices.ContainsFunc(history[tail:], isUser) {
		for _, e := range slices.Backward(history) {
			if isUser(e) {
				condensed = append(condensed, within(e, room/8))
				break
			}
		}
	}
	notes := Element("summary", summaryPreface+termtext.Shorten(summary, max(room/4, MinRoom)))
	condensed = append(append(condensed, &model.Entry{Kind: model.Context, Text: notes}), history[tail:]...)
	for _, e := range unanswered {
		kept := e
		if model.Size(unanswered) > room/2 {
			kept = within(e, room/2/len(unanswered))
		}
		condensed, cut = append(condensed, kept), cut || kept != e && isUser(e)
	}
	return condensed, cut
}

// within returns e if it fits in room, and else its start and end without images.
func within(e *model.Entry, room int) *model.Entry {
	if model.Size([]*model.Entry{e}) <= room {
		return e
	}
	return &model.Entry{Kind: e.Kind, Text: termtext.Shorten(e.Text, room) + strings.Repeat("\n[An image is left out here.]", len(e.Images))}
}

// IsSummary reports whether e holds the notes of a compaction.
func IsSummary(e *model.Entry) bool {
	return e.Kind == model.Context && strings.HasPrefix(e.Text, "<summary>")
}

// tailStart finds the last steps that fit in room, with each call beside its
// result. It stops short of reasoning, which providers bind to all that came
// before it, and without which they refuse the calls that it led to.
func tailStart(history []*model.Entry, room int) int {
	start := len(history)
	for i, e := range slices.Backward(history) {
		if room -= model.Size(history[i : i+1]); room < 0 || e.Kind == model.Reasoning || IsSummary(e) {
			break
		}
		if e.Kind == model.User || i > 0 && e.FromModel() && !history[i-1].FromModel() {
			start = i
		}
	}
	return start
}
