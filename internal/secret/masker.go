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

	mu     sync.RWMutex      // guards the rest
	known  map[string]*known // by text
	texts  dictionary        // the keys of known
	spared map[string]bool
	// lent holds, by placeholder, what the user has typed for the model to use.
	lent map[string]string
}

type known struct {
	names       []string // that have held it
	distinctive bool
}

// NewMasker returns a Masker that knows no value yet. The same salt gives a value the
// same placeholder, and keeps those who lack it from checking a guess against one.
func NewMasker(salt func() []byte) *Masker {
	return &Masker{salt: salt, known: map[string]*known{}, spared: map[string]bool{}, lent: map[string]string{}}
}

// Learn adds values. None is forgotten: a replaced secret may still be valid.
func (m *Masker) Learn(values ...Value) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, value := range values {
		if len(value.Text) < minLength {
			continue
		}
		k := m.known[value.Text]
		if k == nil {
			k = &known{}
			m.known[value.Text] = k
			m.texts.add(value.Text)
		}
		if !slices.Contains(k.names, value.Name) {
			k.names, k.distinctive = append(k.names, value.Name), k.distinctive || distinctive(value)
		}
	}
}

// LearnFile adds the values in a file that has been read anyway, if it HoldsSecrets.
func (m *Masker) LearnFile(path string, data []byte) {
	if HoldsSecrets(path) {
		m.Learn(InFile(path, data[:min(len(data), MaxFileSize)])...)
	}
}

// Spare keeps the names of a path's folders readable. A password that is
// also the project's name is then masked only where it is given as one.
func (m *Masker) Spare(path string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for folder := range strings.SplitSeq(path, "/") {
		m.spared[folder] = true
		for word := range strings.FieldsFuncSeq(folder, func(r rune) bool { return strings.ContainsRune("-_. ", r) }) {
			m.spared[word] = true
		}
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
	for start, value := range m.texts.in(text) {
		end := start + len(value)
		if wholeWord := end == len(text) || !isWordByte(text[end]); m.distinctiveLocked(value) || wholeWord && m.known[value].follows(text[:start]) {
			spans = append(spans, span{start, end})
		}
	}
	return spans
}

func (m *Masker) distinctiveLocked(value string) bool {
	return m.known[value].distinctive && !m.spared[value]
}

// follows reports whether text ends by assigning to a name of the value's, or to that of any secret.
func (k *known) follows(text string) bool {
	name := assignedName(text)
	return name != "" && (slices.Contains(k.names, name) || kindOf(name) == secretName)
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
