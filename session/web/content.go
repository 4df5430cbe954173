package web

import (
	"net/url"
	"slices"
	"strings"
)

// mainTextOf returns a page's title and main text as Markdown.
func mainTextOf(source string, address *url.URL) (string, error) {
	document, err := parseHTML(source)
	if err != nil {
		return "", err
	}
	if base := document.first("base"); base != nil {
		if other, err := address.Parse(base.attributes["href"]); err == nil && len(other.String()) <= maxURL {
			address = other
		}
	}
	var title *node
	if found := document.first("title", "x-svg"); found != nil && found.is("title") { // a drawing has one of its own
		title = found
	}
	dropClutter(document, false)
	content := mainContent(document)
	if title != nil && content.first("h1") == nil && hasWords(content) {
		content.children = slices.Insert(content.children, 0, &node{name: "h1", children: title.children})
	}
	return markdownOf(content, address)
}

// dropClutter removes what a reader does not see, or skips. An article's own header and asides are part of it.
func dropClutter(parent *node, inContent bool) {
	parent.children = slices.DeleteFunc(parent.children, func(n *node) bool { return isClutter(n) || !inContent && isFrame(n) })
	for _, n := range parent.children {
		dropClutter(n, inContent || isMain(n) || n.is("article", "section"))
	}
}

func isClutter(n *node) bool {
	if n.is("html", "body") { // some pages stay hidden until their scripts have run
		return false
	}
	until, hidden := n.attributes["hidden"]
	hidden = hidden && until != "until-found" || n.attributes["aria-hidden"] == "true" ||
		strings.Contains(strings.ReplaceAll(n.attributes["style"], " ", ""), "display:none")
	role := n.attributes["role"]
	// Other tabs hold the same example in other languages, and a formula is hidden behind a picture of it.
	return hidden && role != "tabpanel" && !slices.ContainsFunc(n.children, func(child *node) bool { return child.is("x-math") }) ||
		slices.Contains([]string{"navigation", "search", "dialog", "banner", "contentinfo"}, role) ||
		n.is("title", "nav", "script", "noscript", "style", "template", "iframe", "dialog", "select", "textarea", "x-svg", "x-xml", "annotation")
}

func isFrame(n *node) bool {
	return n.is("header", "footer", "aside") || n.attributes["role"] == "complementary"
}

func isMain(n *node) bool { return n.is("main") || n.attributes["role"] == "main" }

// mainContent is what the page marks as such, or else all of it.
func mainContent(document *node) *node {
	for n := range document.descendants() {
		if isMain(n) && hasWords(n) {
			return n
		} else if isMain(n) {
			break
		}
	}
	return document
}

func hasWords(parent *node) bool {
	for n := range parent.descendants() {
		if strings.TrimSpace(n.text) != "" {
			return true
		}
	}
	return false
}
