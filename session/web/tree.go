package web

import (
	"errors"
	"html"
	"iter"
	"slices"
	"strings"

	"github.com/tdewolff/parse/v2"
	lexer "github.com/tdewolff/parse/v2/html"
)

const (
	maxElements = 200_000
	// maxDepth is where further elements become siblings, as in a browser.
	maxDepth = 256
)

// A node is an element or, without a name, text.
type node struct {
	name, text string
	attributes map[string]string
	children   []*node
}

func (n *node) is(names ...string) bool { return slices.Contains(names, n.name) }

func (n *node) isVoid() bool {
	return n.is("area", "base", "br", "col", "embed", "hr", "img", "input", "link", "meta", "source", "track", "wbr")
}

func (n *node) isHeading() bool { return n.is("h1", "h2", "h3", "h4", "h5", "h6") }

func (n *node) isBlock() bool {
	return n.isHeading() || n.is("p", "div", "pre", "ul", "ol", "li", "dl", "dt", "dd", "table", "blockquote", "hr", "main", "article", "section",
		"header", "footer", "aside", "nav", "form", "fieldset", "figure", "figcaption", "details", "summary", "address", "center")
}

// descendants yields those of n in the page's order.
func (n *node) descendants() iter.Seq[*node] {
	return func(yield func(*node) bool) { n.walk(yield) }
}

func (n *node) walk(yield func(*node) bool) bool {
	return !slices.ContainsFunc(n.children, func(child *node) bool { return !yield(child) || !child.walk(yield) })
}

// first returns the first descendant with one of the names, or nil.
func (n *node) first(names ...string) *node {
	for found := range n.descendants() {
		if found.is(names...) {
			return found
		}
	}
	return nil
}

// parseHTML builds a tree that is close enough to a browser's for reading. golang.org/x/net/html
// would build the very same, but adds 0.2 ms to every start of the program.
func parseHTML(source string) (*node, error) {
	root := &node{name: "document"}
	open, tag := openElements{root}, root
	// The lexer would take each of these for one token, which after an <svg/> runs to the page's end.
	asHTML := strings.NewReplacer("\x00", "", "<svg", "<x-svg", "</svg", "</x-svg", "<math", "<x-math", "</math", "</x-math", "<xml", "<x-xml", "</xml", "</x-xml")
	tokens := lexer.NewLexer(parse.NewInputString(asHTML.Replace(source)))
	for elements, ends := 0, 0; max(elements, ends) <= maxElements; {
		switch kind, data := tokens.Next(); kind {
		case lexer.ErrorToken: // the end
			return root, nil
		case lexer.TextToken:
			open.add(&node{text: html.UnescapeString(string(data))})
		case lexer.StartTagToken:
			tag, elements = &node{name: string(tokens.Text())}, elements+1
		case lexer.AttributeToken:
			tag.setAttribute(string(tokens.AttrKey()), string(tokens.AttrVal()))
		case lexer.StartTagCloseToken:
			open.start(tag)
		case lexer.StartTagVoidToken:
			if tag.is("script", "style") { // its text follows all the same
				open.start(tag)
			} else {
				open.add(tag)
			}
		case lexer.EndTagToken:
			open.end(strings.ToLower(string(tokens.Text())))
			ends++
		default: // such as a comment
			elements++
		}
	}
	return nil, errors.New("the page has more than the limit of 200,000 elements; download it with a command")
}

// setAttribute keeps only those that say what is seen, or where it leads.
func (n *node) setAttribute(name, quoted string) {
	if !slices.Contains([]string{"href", "src", "alt", "alttext", "class", "role", "hidden", "aria-hidden", "style", "start", "colspan", "rowspan"}, name) {
		return
	}
	if n.attributes == nil {
		n.attributes = map[string]string{}
	}
	n.attributes[name] = html.UnescapeString(strings.TrimSpace(strings.Trim(quoted, `"'`)))
}

// openElements are those whose end has yet to come, the outermost first.
type openElements []*node

func (o openElements) add(child *node) {
	parent := o[len(o)-1]
	parent.children = append(parent.children, child)
}

// start also ends the elements whose end tag may be left out.
func (o *openElements) start(n *node) {
	switch {
	case n.is("li"):
		o.close([]string{"li"}, "ul", "ol", "table")
	case n.is("dt", "dd"):
		o.close([]string{"dt", "dd"}, "dl", "table")
	case n.is("td", "th"):
		if o.close([]string{"td", "th"}, "table"); (*o)[len(*o)-1].is("table", "thead", "tbody") {
			o.start(&node{name: "tr"})
		}
	case n.is("tr", "tbody", "tfoot"):
		o.close([]string{"tr", "caption"}, "table")
	case n.is("a"):
		o.close([]string{"a"}, "table")
	}
	if n.isBlock() {
		o.close([]string{"p"}, "table", "button")
	}
	if o.add(n); !n.isVoid() && len(*o) < maxDepth {
		*o = append(*o, n)
	}
}

func (o *openElements) end(name string) {
	if name != "body" && name != "html" { // what follows them still belongs to the page
		o.close([]string{name}, "table")
	}
}

// close ends the innermost element with one of the names, unless it lies outside a boundary.
func (o *openElements) close(names []string, boundaries ...string) {
	for i := len(*o) - 1; i > 0; i-- {
		if n := (*o)[i]; n.is(names...) {
			*o = (*o)[:i]
			return
		} else if n.is(boundaries...) {
			return
		}
	}
}
