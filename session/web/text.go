package web

import (
	"fmt"
	"mime"
	"net/http"
	"net/url"
	"strings"

	"golang.org/x/text/encoding/htmlindex"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"agent-sidecar/internal/lazy"
)

// metaCharset is how a page names its encoding, within its first KiB.
var metaCharset = lazy.Regexp(`(?i)<meta[^>]+charset\s*=\s*["']?([\w-]+)`)

// textOf returns the main text of HTML as Markdown, and any other text as it is.
func textOf(body []byte, contentType string, base *url.URL) (string, error) {
	sniffed := http.DetectContentType(body)
	kind, parameters, _ := mime.ParseMediaType(contentType)
	if kind == "" {
		kind, _, _ = mime.ParseMediaType(sniffed)
	}
	// Source code is served under all sorts of types, so the bytes tell whether it is text.
	if !strings.HasPrefix(kind, "text/") && !strings.HasPrefix(sniffed, "text/") {
		return "", fmt.Errorf("it is %.100s, not text; download it with a command", kind)
	}
	isHTML, charset := kind == "text/html" || kind == "application/xhtml+xml", parameters["charset"]
	if meta := metaCharset().FindSubmatch(body[:min(len(body), 1<<10)]); isHTML && charset == "" && meta != nil {
		charset = string(meta[1])
	}
	encoding, unknown := htmlindex.Get(charset)
	if unknown != nil {
		encoding = unicode.UTF8
	}
	decoded, _, err := transform.Bytes(unicode.BOMOverride(encoding.NewDecoder()), body)
	text := strings.ReplaceAll(string(decoded), "\r\n", "\n")
	if err != nil || !isHTML {
		return text, err
	}
	return mainTextOf(text, base)
}
