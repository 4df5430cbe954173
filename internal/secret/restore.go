package secret

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"agent-sidecar/internal/lazy"
)

// needsNoQuotes matches a value that means the same in JSON, a shell line and a file.
var needsNoQuotes = lazy.Regexp(`^[\w+/=.%:@-]+$`)

var (
	// typedVariable is a NAME=value among words, without the punctuation that follows it.
	typedVariable = lazy.Regexp(`\b([A-Z][A-Z0-9_]*)=("[^"\n]+"|'[^'\n]+'|[^\s\x60"']*[^\s\x60"'.,;)])`)
	// pastedCode is a value such as settings.SECRET_KEY or load_token(path).
	pastedCode = lazy.Regexp(`^[A-Za-z_]+([._][A-Za-z_]+)*[(\[]|^[A-Za-z]+([._][A-Za-z]+)+$`)
)

// Lend learns the secrets in words that the user typed, and lets the model's calls use them.
// A value without a name, such as a provider's key, is never lent.
func (m *Masker) Lend(words string) {
	for _, match := range typedVariable().FindAllStringSubmatch(words, -1) {
		if name, text := match[1], match[2]; !pastedCode().MatchString(text) {
			m.Learn(inSetting(name, strings.Trim(text, `"'`))...)
		}
	}
	spans := m.find(words)
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, s := range spans {
		value := words[s.start:s.end]
		if k := m.known[value]; k == nil || !slices.Contains(k.names, "") {
			m.lent[m.placeholder(value)] = value
		}
	}
}

// RestoreLent puts the lent values back into a call's arguments.
// One that would need quoting is left for Restore, so only an edit can use it.
func (m *Masker) RestoreLent(arguments string) string {
	m.mu.RLock()
	defer m.mu.RUnlock()
	return restore(arguments, func(placeholder string) string { return needsNoQuotes().FindString(m.lent[placeholder]) })
}

// restore leaves the placeholders for which valueOf returns nothing.
func restore(text string, valueOf func(placeholder string) string) string {
	return placeholderPattern().ReplaceAllStringFunc(text, func(placeholder string) string {
		return cmp.Or(valueOf(placeholder), placeholder)
	})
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

// Restore returns a View's edited Text with the file's secrets back in it, and those
// that the user has lent. It refuses the placeholder of any other secret: that would
// copy it to where it may be published. The zero View is that of a new file.
func (m *Masker) Restore(view View, edited string) (string, error) {
	m.mu.RLock()
	values := maps.Clone(m.lent)
	m.mu.RUnlock()
	maps.Copy(values, view.values)

	asWritten := map[string]bool{} // text of the file's own that looks like a placeholder
	for found := range lookalikes(view.original) {
		asWritten[found] = true
	}
	for found := range lookalikes(edited) {
		switch _, held := values[found]; {
		case held && asWritten[found]:
			return "", fmt.Errorf("it holds both %s and the secret that this stands for; use a command", found)
		case held || asWritten[found]:
		case placeholderPattern().MatchString(found):
			return "", fmt.Errorf("%s stands for a secret that this file does not hold; write an example value, or refer to its variable", found)
		default:
			return "", fmt.Errorf("%s looks like a damaged placeholder for a secret; copy the placeholder exactly, or replace all of it", found)
		}
	}
	restored := restore(edited, func(placeholder string) string { return values[placeholder] })
	for placeholder := range view.values {
		if tag := placeholder[len(placeholderStart) : len(placeholder)-1]; strings.Count(restored, tag) > strings.Count(view.original, tag) {
			return "", fmt.Errorf("this edit would change a part of %s, which stands for a secret; keep it whole, or replace all of it", placeholder)
		}
	}
	return restored, nil
}
