package model

import (
	"fmt"
	"slices"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// A SearchMode says how a provider may search the web.
type SearchMode string

// With CachedSearch the provider keeps to its own copies of pages.
const (
	NoSearch     SearchMode = ""
	CachedSearch SearchMode = "cached"
	LiveSearch   SearchMode = "live"
)

// maxSearches bounds those of one request, where a provider has such a setting. Each is charged for.
const maxSearches = 5

// A Source is a page that a search has found.
type Source struct {
	Title string `json:"title"`
	URL   string `json:"url"`
}

// CheckSearch says why a provider cannot search in that mode.
func (c *Catalog) CheckSearch(provider string, mode SearchMode) error {
	switch c.providers[provider].WireAPI {
	case Chat:
		return fmt.Errorf("the provider %s speaks Chat Completions, which has no search", provider)
	case Anthropic:
		if mode != LiveSearch {
			return fmt.Errorf("the provider %s has only web_search = %q", provider, LiveSearch)
		}
	}
	return nil
}

func (d *draft) cite(sources ...Source) {
	const plenty = 100
	for _, source := range sources {
		if source.URL != "" && len(d.Sources) < plenty && !slices.ContainsFunc(d.Sources, func(s Source) bool { return s.URL == source.URL }) {
			d.Sources = append(d.Sources, source)
		}
	}
}

// noteResponsesSearch takes from an item what it tells of a search.
func noteResponsesSearch(into *draft, item responsesItem) {
	into.Searched = into.Searched || item.Type == "web_search_call" && item.Status != "failed"
	for _, part := range item.Content {
		for _, annotation := range part.Annotations {
			var source Source
			_ = json.Unmarshal(opaque(annotation), &source, lenient()) // other kinds have no url
			into.cite(source)
		}
	}
}

// noteAnthropicSearch takes in a web_search_tool_result, which holds pages or an error.
func noteAnthropicSearch(into *draft, block jsontext.Value) {
	var result struct {
		Content []Source `json:"content"`
	}
	if json.Unmarshal(block, &result, lenient()) == nil {
		into.Searched = true
		into.cite(result.Content...)
	}
}
