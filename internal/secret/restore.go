package secret

import (
	"fmt"
	"regexp"
	"strings"
)

// needsNoQuotes matches a value that means the same in JSON, a shell line and a file.
var needsNoQuotes = regexp.MustCompile(`^[\w+/=.%:@-]+$`)

// Lend lets the model's calls use the secrets in words that the user typed.
// A value without a name, such as a provider's key, is never lent.
func (m *Masker) Lend(words string) {
	spans := m.find(words)
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, s := range spans {
		value := words[s.start:s.end]
		if _, nameless := m.known[Value{Text: value}]; !nameless && needsNoQuotes.MatchString(value) {
			m.lent[m.placeholder(value)] = value
		}
	}
}

// RestoreLent puts the lent values back into a call's arguments.
func (m *Masker) RestoreLent(arguments string) string {
	m.mu.RLock()
	defer m.mu.RUnlock()
	return restore(arguments, m.lent)
}

func restore(text string, values map[string]string) string {
	if len(values) == 0 {
		return text
	}
	return placeholderPattern.ReplaceAllStringFunc(text, func(placeholder string) string {
		if value, ok := values[placeholder]; ok {
			return value
		}
		return placeholder
	})
}

// RefusePlaceholders fails if a call's arguments hold one. A command or
// another program would take it for the secret, and might write it to a file.
func RefusePlaceholders(arguments string) error {
	if placeholder := placeholderPattern.FindString(arguments); placeholder != "" {
		return fmt.Errorf("%s only stands for a secret, so nothing was done. Let the program read the value from its variable or file", placeholder)
	}
	return nil
}

// A View is a file as the model sees it. An edit is made to Text, and then restored.
type View struct {
	Text     string
	original string
	values   map[string]string // by placeholder
}

// View masks a file for an edit. It leaves the values that the edit spells out, so that they match.
func (m *Masker) View(file, edit string) View {
	view := View{original: file, values: map[string]string{}}
	view.Text = replace(file, m.find(file), func(value string) string {
		if strings.Contains(edit, value) {
			return value
		}
		placeholder := m.placeholder(value)
		view.values[placeholder] = value
		return placeholder
	})
	return view
}

// Restore returns an edited Text with the file's secrets back in it. It refuses the
// placeholder of any other secret: that would copy it to where it may be published.
// The zero View is that of a new file.
func (v View) Restore(edited string) (string, error) {
	asWritten := map[string]bool{} // text of the file's own that looks like a placeholder
	for _, placeholder := range placeholderPattern.FindAllString(v.original, -1) {
		asWritten[placeholder] = true
	}
	for _, placeholder := range placeholderPattern.FindAllString(edited, -1) {
		switch _, held := v.values[placeholder]; {
		case held && asWritten[placeholder]:
			return "", fmt.Errorf("it holds both %s and the secret that this stands for; use a command", placeholder)
		case !held && !asWritten[placeholder]:
			return "", fmt.Errorf("%s stands for a secret that this file does not hold; write an example value, or refer to its variable", placeholder)
		}
	}
	restored := restore(edited, v.values)
	for placeholder := range v.values {
		if tag := placeholder[len(placeholderStart) : len(placeholder)-1]; strings.Count(restored, tag) > strings.Count(v.original, tag) {
			return "", fmt.Errorf("this edit would change a part of %s, which stands for a secret; keep it whole, or replace all of it", placeholder)
		}
	}
	return restored, nil
}
