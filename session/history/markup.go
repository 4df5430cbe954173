package history

import (
	"fmt"
	"html"
	"strings"
)

// Element wraps a body for the model, with attributes in name, value pairs. The
// body stays as written, since it may be code, except that it cannot close the element.
func Element(name, body string, attributes ...string) string {
	var text strings.Builder
	text.WriteString("<" + name)
	for i := 0; i < len(attributes); i += 2 {
		fmt.Fprintf(&text, ` %s="%s"`, attributes[i], html.EscapeString(attributes[i+1]))
	}
	body = strings.ReplaceAll(strings.TrimSuffix(body, "\n"), "</"+name+">", `<\/`+name+">")
	fmt.Fprintf(&text, ">\n%s\n</%s>", body, name)
	return strings.ToValidUTF8(text.String(), "\uFFFD")
}

// Field is a one-line element, or nothing if it has no value.
func Field(name, value string) string {
	if value == "" {
		return ""
	}
	return "<" + name + ">" + Escape(value) + "</" + name + ">"
}

// Escape keeps text from opening or closing an element.
func Escape(text string) string { return strings.ReplaceAll(text, "<", "&lt;") }
