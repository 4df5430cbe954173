package web

import (
	"fmt"
	"net/url"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var guide = &url.URL{Scheme: "https", Host: "docs.test", Path: "/guide/start"}

func TestTheMainTextOfAPage(t *testing.T) {
	const html = "text/html"
	for _, c := range []struct{ name, contentType, body, want string }{
		{"its frame", html, `<title>The
			guide</title><header>Logo</header><nav>Home</nav><p>Words<aside>Adverts</aside><footer>Legal</footer>`, "# The guide\n\nWords"},
		{"a main element", html, `<title>Site</title><div>Cookies?</div><main><header><h1>Start</h1></header><aside>Note this</aside></main>`, "# Start\n\nNote this"},
		{"what is hidden", html, `<p>Seen<p hidden>a<p style="display: none">b<script>c()</script><!-- d --><div hidden role=tabpanel>In Go</div>`, "Seen\n\nIn Go"},
		{"links", html, `<a href="../api?a=1">API</a> <a href="#top">top</a> <a href="javascript:x()">run</a> <img src="data:,x" alt=a><img src="/b.png" alt=Chart>`,
			"[API](https://docs.test/api?a=1) top run ![Chart](https://docs.test/b.png)"},
		{"a base", html, `<base href="/v2/"><a href=api>API</a>`, "[API](https://docs.test/v2/api)"},
		{"code", html, "<p>Call <tt>a_b*c</tt> or x_y[0]<pre><code class=language-go>if a &lt; b {\r\n\t<span>go()</span>\r\n}</code></pre>", "Call `a_b*c` or x_y[0]\n\n```go\nif a < b {\n\tgo()\n}\n```"},
		{"signs", html, "<p>Vec&lt;T&gt; &amp; a &lt; b", "Vec<T> & a < b"},
		{"lists", html, "<ol><li><strong>One</strong><ul><li>Inner</ul><li>Two</ol>", "1. **One**\n   - Inner\n2. Two"},
		{"a table", html, "<table><tr><th>Key<th>Default<tr><td>port<td>80</table>", "| Key | Default |\n|---|---|\n| port | 80 |"},
		{"cells that span", html, "<table><tr><th colspan=2>Both<tr><td rowspan=2>a<td><p>b<p>c<tr><td></table>After", "| Both | |\n|---|---|\n| a | b c |\n| | |\n\nAfter"},
		{"a quote", html, "<blockquote><p>One<br>two</blockquote><h2>Next <a href=#next>¶</a></h2>", "> One\n> two\n\n## Next"},
		{"sloppy markup", html, "<P CLASS=a>One <b> </b><I>two </I>three</DIV><svg><title>icon</title></svg></body><p>a < b", "One *two* three\n\na < b"},
		{"drawings and formulas", html, `<p>a<svg/> b<svg><path/><text>x</text></svg> <math><mi>c</mi></math> <span hidden><math alttext="d^2"><mi>d</mi></math></span>`, "a b c d^2"},
		{"cells without a row", html, "<table><td>a<td>b</table>", "| a | b |\n|---|---|"},
		{"a table for layout", html, "<table><tr><td>Menu<td><table><tr><td>a<td>b</table></table>", "Menu\n\n| a | b |\n|---|---|"},
		{"a declared encoding", html + "; charset=shift_jis", "<p>\x93\xfa\x96\x7b", "日本"},
		{"an encoding in the page", html, "<meta charset=iso-8859-1><p>caf\xe9", "café"},
		{"a BOM and CRLF", "text/markdown", "\ufeff# A\r\nb", "# A\nb"},
		{"JSON", "application/json", `{"a": "<b>"}`, `{"a": "<b>"}`},
		{"no type", "", "<html><p>Words", "Words"},
		{"only scripts", html, "<title>App</title><div id=root></div><script>start()</script>", ""},
	} {
		text, err := textOf([]byte(c.body), c.contentType, guide)
		require.NoError(t, err, c.name)
		assert.Equal(t, c.want, text, c.name)
	}

	_, err := textOf([]byte("%PDF-1.7\n\x00"), "application/pdf", guide)
	assert.ErrorContains(t, err, "application/pdf, not text")
}

func TestTextStaysInProportionToItsPage(t *testing.T) {
	const n = 2000
	var unclosed strings.Builder
	for i := range 400 {
		fmt.Fprintf(&unclosed, "<b id=%d><font size=%d>", i, i)
	}
	for name, page := range map[string]string{
		"unclosed styles": "<p>" + unclosed.String() + strings.Repeat("<p>x", n),
		"deep quotes":     strings.Repeat("<blockquote>", 400) + strings.Repeat("<p>x", n),
		"a ragged table":  "<table><tr>" + strings.Repeat("<td>x", n) + strings.Repeat("<tr><td>x", n),
		"a wide cell":     "<table><tr><td colspan=2000000000 rowspan=2000000000>x",
		"cells in cells":  "<table>" + strings.Repeat("<tr><span><td><b>x", n),
	} {
		text, err := textOf([]byte(page), "text/html", guide)
		require.NoError(t, err, name)
		assert.Contains(t, text, "x", name)
		assert.Less(t, len(text), 20*len(page), name)
	}
}
