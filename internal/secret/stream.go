package secret

import (
	"strings"

	"agent-sidecar/internal/lazy"
)

const (
	// streamContext holds a whole private key.
	streamContext = 16 << 10
	// shortestHeld keeps the last letters of a prompt from being taken for the start of a secret.
	shortestHeld = 3
)

// A Stream masks text that is read in pieces, which may split a secret.
type Stream struct {
	masker *Masker
	given  string // the end of what has been returned, unmasked
	held   string
}

// Stream returns a new one.
func (m *Masker) Stream() *Stream { return &Stream{masker: m} }

// Next masks the next piece. Unless it is the last, an end
// that may be the start of a secret waits for the piece after it.
func (s *Stream) Next(piece string, last bool) string {
	text := s.given + s.held + piece
	from, to := len(s.given), len(text)
	if !last {
		to = max(s.masker.unfinished(text), from)
	}
	var spans []span
	for _, found := range s.masker.find(text) {
		if found.end > from && found.start < to {
			to = max(to, found.end)
			spans = append(spans, span{max(found.start, from) - from, found.end - from})
		}
	}
	s.given, s.held = strings.Clone(text[max(to-streamContext, 0):to]), strings.Clone(text[to:])
	if last {
		s.given = ""
	}
	return replace(text[from:to], spans, s.masker.placeholder)
}

// unfinishedPassword leaves out digits alone, which are a port.
var unfinishedPassword = lazy.Regexp(`://[^/:@]*:([0-9]*[^0-9/@][^@]*)$`)

// unfinished returns where the text's last secret may start, if more of it may follow, or else its length.
func (m *Masker) unfinished(text string) int {
	start := len(text)
	m.mu.RLock()
	for value, k := range m.known {
		for n := min(len(value)-1, len(text)); n > 0; n-- {
			if before, ok := strings.CutSuffix(text, value[:n]); ok && (n >= shortestHeld && m.distinctiveLocked(value) || k.follows(before)) {
				start = min(start, len(before))
			}
		}
	}
	m.mu.RUnlock()

	wordStart := max(strings.LastIndexAny(text, " \t\r\n")+1, len(text)-streamContext)
	word := text[wordStart:]
	for prefix := range vendorPrefixes {
		if at := strings.LastIndex(word, prefix); at >= 0 && startsWord(word, at) {
			start = min(start, wordStart+at)
		}
	}
	if match := unfinishedPassword().FindStringSubmatchIndex(word); match != nil {
		start = min(start, wordStart+match[2])
	}
	// A value has ended at a quote or a bracket, as in a prompt's "token: [none]".
	open := len(text) - trailing(word, inBareValue)
	if kindOf(assignedName(text[:open])) == secretName {
		start = min(start, open)
	}
	for at := range occurrences(text[open:], "=") {
		if kindOf(assignedName(text[:open+at+1])) != ordinaryName {
			start = min(start, open+at+1)
		}
	}
	if begin := strings.LastIndex(text, "-----BEGIN"); begin >= 0 && len(text)-begin < streamContext &&
		strings.Contains(text[begin:], "PRIVATE KEY") && !strings.Contains(text[begin:], "-----END") {
		start = min(start, wordStart)
	}
	return start
}
