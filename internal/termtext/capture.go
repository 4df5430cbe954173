package termtext

import (
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"
)

// A Capture keeps this much raw output from each end. Only that is ever
// rendered, so a flood costs one copy.
const (
	headSize = 64 << 10
	tailSize = 128 << 10
)

// A Capture keeps the beginning and the end of some output. Its zero value is ready.
type Capture struct {
	head []byte
	tail ring
	size int64

	screen  screen
	decoder decoder
}

// Add appends raw output.
func (c *Capture) Add(raw []byte) {
	c.size += int64(len(raw))
	room := min(headSize-len(c.head), len(raw))
	c.head = append(c.head, raw[:room]...)
	c.tail.add(raw[room:])
}

// Recent returns a copy of the latest raw output.
func (c *Capture) Recent() []byte {
	if c.gap() > 0 {
		return c.tail.appendTo(nil)
	}
	return c.tail.appendTo(slices.Clone(c.head))
}

// gap counts the bytes between the head and the tail that Take renders.
func (c *Capture) gap() int64 { return max(c.size-headSize-tailSize, 0) }

// Take renders the output added since the last Take as at most about limit
// bytes of text, and says how much raw output there was. Unless final is set, a
// rune or escape sequence that is cut short is kept for the next Take.
func (c *Capture) Take(limit int, final bool) (text string, rawSize int64) {
	if c.decoder.handler.Print == nil {
		c.decoder.handler = c.screen.handler()
	}
	gap, tail := c.gap(), c.tail.appendTo(nil)
	var beforeGap string
	c.decoder.decode(c.head)
	if gap > 0 {
		gap += int64(len(c.decoder.partial))
		c.decoder.partial = nil
		c.decoder.end()
		beforeGap = c.screen.take()
		for i := 1; i < utf8.UTFMax && !utf8.RuneStart(tail[0]); i++ {
			tail, gap = tail[1:], gap+1
		}
	}
	c.decoder.decode(tail)
	if final {
		c.decoder.end()
	}
	text, rawSize = c.screen.take(), c.size
	c.head, c.tail, c.size = nil, ring{}, 0
	if gap == 0 {
		return Shorten(text, limit), rawSize
	}
	return join(beforeGap, text, gap, limit), rawSize
}

// Shorten cuts the middle out of a text longer than limit, and says so in its place.
func Shorten(text string, limit int) string {
	if len(text) <= limit {
		return text
	}
	return join(text, text, -int64(len(text)), limit)
}

// join keeps the start of head and the end of tail. Between them lay gap bytes.
func join(head, tail string, gap int64, limit int) string {
	start, end := firstLines(head, limit/2), lastLines(tail, limit/2)
	omitted := gap + int64(len(head)-len(start)+len(tail)-len(end))
	return fmt.Sprintf("%s\n[… %d bytes omitted …]\n%s", strings.TrimSuffix(start, "\n"), omitted, end)
}

// A cut leaves a word of up to this length whole, because half of a secret would not be masked.
const longestWord = 512

func inWord(r rune) bool { return '!' <= r && r <= '~' && r != '"' }

// firstLines returns at most limit bytes, in whole lines unless that wastes half of them.
func firstLines(text string, limit int) string {
	if len(text) <= limit {
		return text
	}
	if end := strings.LastIndexByte(text[:limit], '\n'); end >= limit/2 {
		return text[:end+1]
	}
	text = text[:limit]
	if whole := strings.TrimRightFunc(text, inWord); limit-len(whole) <= longestWord {
		text = whole
	}
	return strings.ToValidUTF8(text, "")
}

// lastLines is firstLines from the other end.
func lastLines(text string, limit int) string {
	if len(text) <= limit {
		return text
	}
	text = text[len(text)-limit:]
	if _, rest, _ := strings.Cut(text, "\n"); len(rest) >= limit/2 && rest != "" {
		return rest
	}
	if whole := strings.TrimLeftFunc(text, inWord); limit-len(whole) <= longestWord {
		text = whole
	}
	return strings.ToValidUTF8(text, "")
}
