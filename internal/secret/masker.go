package secret

import (
	"cmp"
	"crypto/hmac"
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"
	"sync"
)

// A Masker replaces secrets with placeholders: the values that it has learned, and
// those that it recognises by their form. It is safe for concurrent use.
type Masker struct {
	salt func() []byte

	mu    sync.RWMutex   // guards the rest
	known map[Value]bool // true for a distinctive one
	// lent holds, by placeholder, what the user has typed for the model to use.
	lent map[string]string
}

// NewMasker returns a Masker that knows no value yet. The same salt gives a value the
// same placeholder, and keeps those who lack it from checking a guess against one.
func NewMasker(salt func() []byte) *Masker {
	return &Masker{salt: salt, known: map[Value]bool{}, lent: map[string]string{}}
}

// Learn adds values. None is forgotten: a replaced secret may still be valid.
func (m *Masker) Learn(values ...Value) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, value := range values {
		if _, known := m.known[value]; !known && len(value.Text) >= minLength {
			m.known[value] = value.distinctive()
		}
	}
}

// LearnFile adds the values in a file that has been read anyway, if it HoldsSecrets.
func (m *Masker) LearnFile(path string, data []byte) {
	if HoldsSecrets(path) {
		m.Learn(InFile(data[:min(len(data), MaxFileSize)])...)
	}
}

// Mask returns text with a placeholder for each secret. No line is added or removed.
func (m *Masker) Mask(text string) string { return replace(text, m.find(text), m.placeholder) }

func (m *Masker) placeholder(value string) string {
	digest := hmac.New(sha256.New, m.salt())
	digest.Write([]byte(value))
	return fmt.Sprintf("%s%.4x]", placeholderStart, digest.Sum(nil))
}

// find returns the secrets in text, in order. Those that overlap count as one.
func (m *Masker) find(text string) []span {
	if len(text) < minLength {
		return nil
	}
	spans := append(recognise(text), m.findKnown(text)...)
	slices.SortFunc(spans, func(a, b span) int { return cmp.Compare(a.start, b.start) })
	var merged []span
	for _, next := range spans {
		if last := len(merged) - 1; last >= 0 && next.start < merged[last].end {
			merged[last].end = max(merged[last].end, next.end)
		} else {
			merged = append(merged, next)
		}
	}
	return merged
}

func (m *Masker) findKnown(text string) (spans []span) {
	m.mu.RLock()
	defer m.mu.RUnlock()
	for value, distinctive := range m.known {
		for start := range occurrences(text, value.Text) {
			end := start + len(value.Text)
			if distinctive || assigns(text[:start], value.Name) && leading(text[end:], isWordByte) == 0 {
				spans = append(spans, span{start, end})
			}
		}
	}
	return spans
}

// assigns reports whether text ends with name and the signs that give it a value.
func assigns(text, name string) bool {
	signs := trailing(text, func(c byte) bool { return strings.IndexByte("=:>\"' \t", c) >= 0 })
	before, between := text[:len(text)-signs], text[len(text)-signs:]
	return strings.HasSuffix(before, name) && strings.ContainsAny(between, "=:>")
}

func replace(text string, spans []span, with func(value string) string) string {
	if len(spans) == 0 {
		return text
	}
	var out strings.Builder
	done := 0
	for _, s := range spans {
		out.WriteString(text[done:s.start])
		out.WriteString(with(text[s.start:s.end]))
		done = s.end
	}
	out.WriteString(text[done:])
	return out.String()
}
