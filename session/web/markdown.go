package web

import (
	"cmp"
	"net/url"
	"strconv"
	"strings"
	"unicode"
)

const (
	// maxText bounds what a page grows to, since each short link gains the page's URL.
	maxText   = 2 * maxBody
	maxIndent = 32
	// maxColumns is how far a table's cells are kept in line when some span several.
	maxColumns = 64

	newLine, newParagraph = 1, 2 // in line ends
)

// A markdown is written in one pass. Spaces, line ends and opening marks wait for the next
// word, so that an empty element leaves nothing. Nothing is escaped: a model would copy the backslashes.
type markdown struct {
	strings.Builder
	base *url.URL

	indent   string // begins each line
	bullet   string // takes its place in the next line
	lineEnds int
	space    bool
	opening  string
	oneLine  bool // in a heading, a link or a cell
	inList   bool
}

func markdownOf(content *node, base *url.URL) (string, error) {
	m := &markdown{base: base, lineEnds: newLine}
	if m.children(content); m.Len() > maxText {
		return "", errTooLarge
	}
	return m.String(), nil
}

func (m *markdown) children(parent *node) {
	for _, n := range parent.children {
		if m.Len() <= maxText {
			m.node(n)
		}
	}
}

func (m *markdown) node(n *node) {
	switch {
	case n.name == "":
		m.words(n.text)
	case n.is("br"):
		m.endLine(newLine)
	case n.is("b", "strong"):
		m.enclose(n, "**", "**")
	case n.is("i", "em"):
		m.enclose(n, "*", "*")
	case n.is("del", "s"):
		m.enclose(n, "~~", "~~")
	case n.is("code", "tt", "kbd"), n.is("pre") && m.oneLine:
		m.enclose(&node{children: []*node{{text: verbatim(n)}}}, "`", "`")
	case n.is("a"):
		m.link(n)
	case n.is("x-math") && n.attributes["alttext"] != "":
		m.words(n.attributes["alttext"])
	case n.is("img"):
		m.image(n)
	case n.is("ul", "ol") && !m.oneLine:
		m.list(n)
	case n.is("td", "th"): // of a table that only lays the page out
		m.endLine(newLine)
		m.children(n)
	case n.isBlock():
		m.endLine(newParagraph)
		m.block(n)
		m.endLine(newParagraph)
	default:
		m.children(n)
	}
}

func (m *markdown) block(n *node) {
	switch {
	case m.oneLine:
		m.children(n)
	case n.isHeading():
		m.inOneLine(func() { m.enclose(n, strings.Repeat("#", int(n.name[1]-'0'))+" ", "") })
	case n.is("pre"):
		m.code(n)
	case n.is("blockquote"):
		m.indented(n, "> ", "> ")
	case n.is("table") && n.first("table", "pre", "h1", "h2") == nil && n.first("tr") != nil:
		m.table(n)
	default:
		m.children(n)
	}
}

func (m *markdown) words(text string) {
	m.space = m.space || strings.TrimLeftFunc(text, unicode.IsSpace) != text
	if words := strings.Join(strings.Fields(text), " "); words != "" {
		m.write(words)
		m.space = strings.TrimRightFunc(text, unicode.IsSpace) != text
	}
}

// write adds text, after all that has waited for it.
func (m *markdown) write(text string) {
	if m.lineEnds > 0 {
		if m.Len() > 0 {
			m.WriteString(strings.Repeat("\n", m.lineEnds))
		}
		m.WriteString(cmp.Or(m.bullet, m.indent))
	} else if m.space {
		m.WriteByte(' ')
	}
	m.WriteString(m.opening + text)
	m.bullet, m.lineEnds, m.space, m.opening = "", 0, false, ""
}

func (m *markdown) endLine(lineEnds int) {
	if m.oneLine {
		m.space = true
	} else {
		m.lineEnds = max(m.lineEnds, lineEnds)
	}
}

func (m *markdown) inOneLine(write func()) {
	defer func(was bool) { m.oneLine = was }(m.oneLine)
	m.oneLine = true
	write()
}

func (m *markdown) enclose(n *node, opening, closing string) {
	before, waiting := m.Len(), m.opening
	m.opening += opening
	if m.children(n); m.Len() > before {
		m.WriteString(closing)
	} else {
		m.opening = waiting
	}
}

func (m *markdown) link(n *node) {
	href := n.attributes["href"]
	if target := m.resolve(href); target != "" && n.first("pre", "table", "p") == nil {
		m.inOneLine(func() { m.enclose(n, "[", "]("+target+")") })
	} else if target != "" { // a whole card
		m.children(n)
		m.words(" <" + target + "> ")
	} else if !strings.HasPrefix(href, "#") || strings.Trim(verbatim(n), "#¶§🔗 \n\u200b") != "" { // not the mark beside a heading
		m.children(n)
	}
}

func (m *markdown) image(n *node) {
	if alt, source := n.attributes["alt"], m.resolve(n.attributes["src"]); alt != "" && source != "" {
		m.words("![" + alt + "](" + source + ")")
	}
}

// resolve returns a link that leads to another page which the model could fetch, or "".
func (m *markdown) resolve(written string) string {
	if written == "" || written[0] == '#' {
		return ""
	}
	target, err := m.base.Parse(written)
	if err != nil || target.Scheme != "http" && target.Scheme != "https" {
		return ""
	}
	return target.String()
}

func (m *markdown) indented(n *node, first, rest string) {
	indent, bullet, before := m.indent, m.bullet, m.Len()
	if len(indent) < maxIndent {
		m.bullet, m.indent = cmp.Or(bullet, indent)+first, indent+rest
	}
	m.children(n)
	if m.indent = indent; m.Len() == before {
		m.bullet = bullet
	}
}

func (m *markdown) list(n *node) {
	gap := newParagraph
	if m.inList {
		gap = newLine
	}
	defer func(was bool) { m.inList = was }(m.inList)
	m.inList = true
	m.endLine(gap)
	number := n.number("start", 1e6)
	for _, item := range n.children {
		if !item.is("li") {
			m.node(item)
			continue
		}
		bullet := "- "
		if n.is("ol") {
			bullet, number = strconv.Itoa(number)+". ", number+1
		}
		m.indented(item, bullet, strings.Repeat(" ", len(bullet)))
		m.endLine(newLine)
	}
	m.endLine(gap)
}

// number reads an attribute that counts from 1.
func (n *node) number(attribute string, most int) int {
	value, _ := strconv.Atoi(n.attributes[attribute])
	return min(max(value, 1), most)
}

func (m *markdown) code(n *node) {
	text := strings.Trim(verbatim(n), "\n")
	if strings.TrimSpace(text) == "" {
		return
	}
	fence := "```"
	for strings.Contains(text, fence) {
		fence += fence
	}
	var language string
	if _, named, found := strings.Cut(n.attributes["class"]+" "+cmp.Or(n.first("code"), n).attributes["class"], "language-"); found {
		language, _, _ = strings.Cut(named, " ")
	}
	for line := range strings.SplitSeq(fence+language+"\n"+text+"\n"+fence, "\n") {
		if m.Len() <= maxText {
			m.write(line)
			m.endLine(newLine)
		}
	}
}

// verbatim returns the text in an element, with its spaces and lines.
func verbatim(parent *node) string {
	var text strings.Builder
	for n := range parent.descendants() {
		if n.is("br") || n.is("div") && !strings.HasSuffix(text.String(), "\n") { // highlighters make a div of each line
			text.WriteByte('\n')
		}
		text.WriteString(n.text)
	}
	return text.String()
}

func (m *markdown) table(n *node) {
	if caption := n.first("caption"); caption != nil {
		m.children(caption)
		m.endLine(newParagraph)
	}
	var taken [maxColumns]int // for how many more rows a cell holds each column
	headed := false
	for row := range n.descendants() {
		if !row.is("tr") || row.first("td", "th") == nil || m.Len() > maxText {
			continue
		}
		columns := m.row(row, &taken)
		if m.endLine(newLine); !headed {
			m.write("|" + strings.Repeat("---|", columns))
			m.endLine(newLine)
		}
		headed = true
	}
}

func (m *markdown) row(row *node, taken *[maxColumns]int) (column int) {
	endCell := func() {
		m.space, column = true, column+1
		m.write("|")
		m.space = true
	}
	m.write("|")
	m.space = true
	for cell := range row.descendants() {
		if !cell.is("td", "th") {
			continue
		}
		for column < maxColumns && taken[column] > 0 {
			endCell()
		}
		m.inOneLine(func() { m.children(cell) })
		for range cell.number("colspan", max(maxColumns-column, 1)) {
			if column < maxColumns {
				taken[column] = cell.number("rowspan", maxElements)
			}
			endCell()
		}
	}
	for i := range taken {
		taken[i]--
	}
	return column
}
