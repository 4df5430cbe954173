package tool

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"sync"
	"unicode/utf8"

	"agent-sidecar/internal/lazy"
	"agent-sidecar/internal/secret"
	"agent-sidecar/internal/thread"
	"agent-sidecar/session/web"
)

//go:embed web_fetch.md
var webFetchDescription string

// FetchPage gets a web page, from the user's machine.
type FetchPage struct{ web.Address }

func (FetchPage) isAction() {}

type webFetchParams struct {
	URL    string  `json:"url"`
	Offset float64 `json:"offset,omitzero" jsonschema:"Where to go on, as the last result says."`
}

// A Browser is what web_fetch has for the length of a turn. It keeps the latest long pages,
// so that their later parts fit the first, and take no request and no approval.
type Browser struct {
	web.Client

	mu   sync.Mutex
	kept []keptPage
}

type keptPage struct {
	asked string // the URL, before redirects
	web.Page
}

const maxKeptPages = 4

func (b *Browser) keep(asked string, page web.Page) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.kept = slices.Insert(b.kept[:min(len(b.kept), maxKeptPages-1)], 0, keptPage{asked, page})
}

func (b *Browser) recall(address string) (web.Page, bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, page := range b.kept {
		if page.asked == address || page.URL == address {
			return page.Page, true
		}
	}
	return web.Page{}, false
}

func webFetch() *Tool { return define("web_fetch", webFetchDescription, prepareWebFetch) }

func prepareWebFetch(_ context.Context, call *Call, p webFetchParams) (Plan, error) {
	if err := refuseSecrets(call.Secrets, p.URL); err != nil {
		return Plan{}, err
	}
	address, err := web.Parse(p.URL)
	if err != nil {
		return Plan{}, err
	} else if p.Offset < 0 {
		return Plan{}, errors.New("offset cannot be negative")
	}
	if page, kept := call.Browser.recall(address.String()); kept && p.Offset > 0 {
		call.showUse(thread.LocalID, fmt.Sprintf("Read more of %.200s", address))
		return answered(partOf(page, p.Offset, call.room()))
	}
	call.showUse(thread.LocalID, fmt.Sprintf("Fetch %.200s", address))
	return Plan{Action: FetchPage{address}, Run: func(ctx context.Context, grant Grant) (Result, error) {
		page, err := call.Browser.Fetch(ctx, address, grant.Web)
		if err != nil {
			return Result{}, err
		}
		// Before it is cut, since only a whole secret can be recognised.
		if page.Text = call.Secrets.Mask(page.Text); len(page.Text) > call.room() {
			call.Browser.keep(address.String(), page)
		}
		return partOf(page, p.Offset, call.room())
	}}, nil
}

var percentEscape = lazy.Regexp(`%[0-9A-Fa-f]{2}`)

// refuseSecrets fails if text that is about to go to the web holds a secret or its placeholder,
// also in the encoding of URLs. That includes a secret that the user has typed.
func refuseSecrets(secrets *secret.Masker, text string) error {
	decoded := percentEscape().ReplaceAllStringFunc(text, func(escape string) string {
		plain, _ := url.PathUnescape(escape) // the pattern admits no bad one
		return plain
	})
	for _, form := range []string{text, decoded, strings.ReplaceAll(decoded, "+", " ")} {
		if secrets.Mask(form) != form || secret.RefusePlaceholders(form) != nil {
			return &Refusal{Reason: "Refused: this holds a secret or its placeholder, and neither is sent to the web."}
		}
	}
	return nil
}

// partOf returns as much of a page as there is room for, from a byte offset. It ends with a line if it can.
func partOf(page web.Page, offset float64, room int) (Result, error) {
	text := page.Text
	if text == "" {
		return Result{Text: fmt.Sprintf("[%s has no text. It may need scripts to show any.]", page.URL)}, nil
	} else if offset >= float64(len(text)) {
		return Result{}, fmt.Errorf("the page has only %d bytes", len(text))
	}
	boundary := func(at int) int {
		for 0 < at && at < len(text) && (!utf8.RuneStart(text[at]) || secret.InsidePlaceholder(text, at)) {
			at--
		}
		return at
	}
	start := boundary(int(offset))
	part := fmt.Sprintf("[The text of %.500s]\n", page.URL)
	if len(text)-start <= room {
		return Result{Text: part + text[start:]}, nil
	}
	end := boundary(start + room)
	if line := strings.LastIndexByte(text[start:end], '\n'); line > room/2 {
		end = start + line + 1
	}
	return Result{Text: fmt.Sprintf("%s%s\n[Bytes %d to %d of %d. For more, use offset %[4]d.]", part, text[start:end], start, end, len(text))}, nil
}
