package model

import (
	"cmp"
	"fmt"
	"html"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/go-json-experiment/json"

	"agent-sidecar/internal/lazy"
)

// maxWrapping is far more layers than an error gains on its way through gateways.
const maxWrapping = 12

// A complaint gathers what a server says of an error. Servers share the names of
// a few members, and nest them in any way: in lists, in objects, and as JSON
// inside a string, which is how a gateway passes on its upstream's answer.
type complaint struct {
	messages, codes, params []string
	wait                    *time.Duration
}

// parseFault reads a complaint, or else quotes the body.
func parseFault(body []byte) *fault {
	var c complaint
	var value any
	if json.Unmarshal(body, &value, lenient()) == nil {
		c.read(value, 0)
	}
	f := &fault{code: strings.Join(c.codes, " "), param: strings.Join(c.params, " ")}
	f.message = cmp.Or(strings.Join(c.messages, ": "), quoted(body))
	f.retryAfter = cmp.Or(c.wait, waitInWords(f.message))
	f.declined = mentions(f.code, "content_filter", "_policy") && !mentions(f.code+f.message, "image") // an image can be left out
	f.garbled = mentions(f.code, "tool_use_failed", "parse_failed")
	return f
}

var (
	// An opening tag alone may be what the server complains of, so a page also has to close one.
	webPage   = lazy.Regexp(`(?is)<(?:!doctype html|html|head|body|title|h1)[\s>].*</\w+>`)
	pageTitle = lazy.Regexp(`(?is)<(?:title|h1)[^>]*>([^<]+)`)
)

// quoted returns a body on one line.
func quoted(body []byte) string {
	if strings.HasPrefix(http.DetectContentType(body), "text/html") {
		return titleOf(string(body))
	}
	return strings.Join(strings.Fields(withoutPage(string(body))), " ")
}

// withoutPage puts its title in the place of a web page that a gateway passes on within its own message.
func withoutPage(message string) string {
	return webPage().ReplaceAllStringFunc(message, func(page string) string { return cmp.Or(titleOf(page), "a web page") })
}

// titleOf returns a web page's title or heading, on one line.
func titleOf(page string) string {
	title := pageTitle().FindStringSubmatch(page)
	if title == nil {
		return ""
	}
	return strings.Join(strings.Fields(html.UnescapeString(title[1])), " ")
}

func (c *complaint) read(value any, depth int) {
	if depth > maxWrapping || len(c.messages) > maxWrapping {
		return
	}
	switch value := value.(type) {
	case string:
		var wrapped any
		if strings.IndexAny(value, "{[") == 0 && json.Unmarshal([]byte(value), &wrapped, lenient()) == nil {
			before := len(c.messages)
			if c.read(wrapped, depth+1); len(c.messages) > before {
				return
			}
		}
		if value = withoutPage(value); !blank(value) && !slices.Contains(c.messages, value) {
			c.messages = append(c.messages, value)
		}
	case []any:
		for _, element := range value {
			c.read(element, depth+1)
		}
	case map[string]any:
		c.readFacts(value)
		for _, name := range []string{"message", "msg", "error", "detail", "details", "violations", "metadata", "raw"} {
			c.read(value[name], depth+1)
		}
	}
}

func (c *complaint) readFacts(members map[string]any) {
	for _, name := range []string{"type", "code", "error_code", "status", "quotaId"} {
		if code := members[name]; code != nil {
			c.codes = append(c.codes, fmt.Sprint(code))
		}
	}
	if param, ok := members["param"].(string); ok {
		c.params = append(c.params, param)
	}
	if path, ok := members["loc"].([]any); ok { // a validator's, whose message does not name the member
		c.messages = append(c.messages, strings.ReplaceAll(strings.Trim(fmt.Sprint(path), "[]"), " ", "."))
	}
	for _, name := range []string{"retryDelay", "retry_after", "retry_after_seconds", "resets_in_seconds"} {
		if value := members[name]; value != nil {
			c.wait = cmp.Or(c.wait, parseWait(fmt.Sprint(value), time.Second))
		}
	}
	if at, ok := members["resets_at"].(float64); ok && at > 0 {
		c.wait = new(max(0, time.Until(time.Unix(int64(at), 0))))
	}
}

// waitInWords finds a wait such as "try again in 6m0.5s" or "retry after 8 seconds".
func waitInWords(message string) *time.Duration {
	units := map[string]time.Duration{"millisecond": time.Millisecond, "second": time.Second, "minute": time.Minute, "hour": time.Hour}
	for _, lead := range []string{"try again in ", "try again after ", "retry in ", "retry after "} {
		if _, rest, ok := strings.Cut(strings.ToLower(message), lead); ok {
			amount, rest, _ := strings.Cut(rest, " ")
			unit, _, _ := strings.Cut(rest, " ")
			return parseWait(strings.TrimRight(amount, ".,"), cmp.Or(units[strings.TrimRight(unit, "s.,")], time.Second))
		}
	}
	return nil
}

// parseWait reads a number of units, or a duration such as 1m30s. It returns nil for anything else.
func parseWait(text string, unit time.Duration) *time.Duration {
	const year = 365 * 24 * time.Hour
	if amount, err := strconv.ParseFloat(text, 64); err == nil && amount >= 0 {
		return new(time.Duration(min(amount*float64(unit), float64(year))))
	}
	if wait, err := time.ParseDuration(text); err == nil && wait >= 0 {
		return &wait
	}
	return nil
}
