package guidance

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// splitFrontMatter returns what is between a text's first two lines of ---, and what follows.
func splitFrontMatter(text string) (front, body string, err error) {
	start, offset := 0, 0
	for line := range strings.Lines(text) {
		switch fence := strings.TrimRight(line, " \t\n") == "---"; {
		case fence && offset == 0:
			start = len(line)
		case fence && start > 0:
			return text[start:offset], strings.TrimSpace(text[offset+len(line):]), nil
		}
		offset += len(line)
	}
	return "", "", fmt.Errorf("it must start with at most %d KiB of front matter between two lines of ---", maxFrontMatter>>10)
}

// readFields reads a YAML mapping as people write it. If it is not valid as a whole, each field is read
// by itself, and one that is still not valid, as with ": " or a quote in a description, is taken as plain text.
func readFields(text string) map[string]yaml.Node {
	// Text pasted from a page has no-break spaces, which YAML does not take for spaces.
	text = strings.ReplaceAll(text, "\u00a0", " ")
	var whole map[string]yaml.Node
	if yaml.Unmarshal([]byte(text), &whole) == nil {
		return whole
	}
	fields := map[string]yaml.Node{}
	for _, field := range splitFields(text) {
		var one map[string]yaml.Node
		if yaml.Unmarshal([]byte(field), &one) == nil {
			maps.Copy(fields, one)
		} else if key, value, found := strings.Cut(field, ":"); found {
			fields[strings.TrimSpace(key)] = yaml.Node{Kind: yaml.ScalarNode, Value: strings.TrimSpace(value)}
		}
	}
	return fields
}

// splitFields cuts text before each line that starts with one word and a colon.
func splitFields(text string) (fields []string) {
	for line := range strings.Lines(text) {
		key, _, found := strings.Cut(line, ":")
		if len(fields) == 0 || found && !strings.ContainsAny(strings.TrimRight(key, " "), " \t") {
			fields = append(fields, "")
		}
		fields[len(fields)-1] += line
	}
	return fields
}

// textOf returns a field on one line. YAML takes some prose for a list or a mapping, so those count as their text.
func textOf(field yaml.Node) string {
	text := field.Value
	switch {
	case field.Alias != nil:
		text = field.Alias.Value
	case field.Tag == "!!null":
		text = ""
	case len(field.Content) > 0:
		written, _ := yaml.Marshal(&field) // it has just been parsed
		text = string(written)
	}
	return strings.Join(strings.Fields(text), " ")
}

// isNo reports whether a field says false, in any of YAML's spellings and with or without quotes.
func isNo(field yaml.Node) bool {
	return slices.Contains([]string{"false", "no", "off", "0"}, strings.ToLower(textOf(field)))
}
