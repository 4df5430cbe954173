package tool

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"strings"

	"agent-sidecar/internal/termtext"
)

//go:embed web_search.md
var webSearchDescription string

// SearchWeb has the model's provider search the web.
type SearchWeb struct{ Query string }

func (SearchWeb) isAction() {}

type webSearchParams struct {
	Query string `json:"query"`
}

func webSearch() *Tool { return define("web_search", webSearchDescription, prepareWebSearch) }

func prepareWebSearch(_ context.Context, call *Call, p webSearchParams) (Plan, error) {
	if err := refuseSecrets(call.Secrets, p.Query); err != nil {
		return Plan{}, err
	}
	query := strings.Join(strings.Fields(p.Query), " ")
	if query == "" {
		return Plan{}, errors.New("the query is empty")
	}
	call.showUse("", fmt.Sprintf("Search the web for %.200s", query))
	return Plan{Action: SearchWeb{query}, Run: func(ctx context.Context, _ Grant) (Result, error) {
		found, err := call.SearchWeb(ctx, query)
		return Result{Text: termtext.Shorten(call.Secrets.Mask(found), MaxOutput)}, err
	}}, nil
}
