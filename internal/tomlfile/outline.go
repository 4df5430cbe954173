package tomlfile

import (
	"bytes"
	"errors"
	"fmt"
	"unicode"
	"unicode/utf8"

	"github.com/pelletier/go-toml/v2/unstable"

	"agent-sidecar/internal/lazy"
)

const (
	maxDepth = 64     // of tables and lists
	maxKeys  = 10_000 // the decoder's time grows with their square
)

// An outliner builds the tree of a document's keys. The decoder's own strict
// mode would not do: it keeps no line for a key that decoded well, and its time
// grows with the square of the number of unknown keys.
type outliner struct {
	data   []byte
	offset int // up to where lines have been counted
	line   int
	keys   int
	err    error
}

func outline(file string, data []byte) (*Key, error) {
	o := outliner{data: data, line: 1}
	root := &Key{file: file, kind: unstable.Table}
	table := root

	var parser unstable.Parser
	parser.Reset(data)
	for o.err == nil && parser.NextExpression() {
		switch node := parser.Expression(); node.Kind {
		case unstable.Table:
			table = o.descend(root, node)
		case unstable.ArrayTable:
			list := o.descend(root, node)
			list.kind = unstable.Array
			table = o.add(list, "")
		default:
			o.assign(o.descend(table, node), node.Value())
		}
	}
	if syntax, ok := errors.AsType[*unstable.ParserError](parser.Error()); ok {
		place := parser.Range(syntax.Highlight)
		o.advance(place)
		// Text pasted from a page has these, and the parser would name only their first byte.
		if r, _ := utf8.DecodeRune(data[place.Offset:]); unicode.In(r, unicode.Zs, unicode.Pi, unicode.Pf) && r != ' ' {
			syntax.Message = fmt.Sprintf("unexpected character %U; TOML needs plain spaces and straight quotes", r)
		} else if key := keyOfBareText(data, int(place.Offset)); key != "" { // the text itself may be a secret
			syntax.Message = fmt.Sprintf(`add quotes around the value, as in %.80s = "…"`, key)
		}
		return nil, fmt.Errorf("%s:%d: %s", file, o.line, syntax.Message)
	}
	return root, o.err
}

var barePair = lazy.Regexp(`^\s*([\w.-]+)\s*=\s*[^\s"'\[{#][^"'#]*(#.*)?$`)

// keyOfBareText returns the key on the line of offset, if its value is text without quotes.
func keyOfBareText(data []byte, offset int) string {
	line, _, _ := bytes.Cut(data[bytes.LastIndexByte(data[:offset], '\n')+1:], []byte("\n"))
	if pair := barePair().FindSubmatch(line); pair != nil {
		return string(pair[1])
	}
	return ""
}

// descend follows node's dotted key down from a table.
func (o *outliner) descend(k *Key, node *unstable.Node) *Key {
	for parts := node.Key(); o.err == nil && parts.Next(); {
		if k.kind == unstable.Array && len(k.children) > 0 {
			k = k.children[len(k.children)-1] // [a.b] continues the last [[a]]
		}
		o.advance(parts.Node().Raw)
		name := string(parts.Node().Data)
		child, ok := k.byName[name]
		if !ok {
			if o.keys++; o.keys > maxKeys {
				o.err = fmt.Errorf("%s:%d: more keys than the limit of %d", k.file, o.line, maxKeys)
			}
			child = o.add(k, name)
			if k.byName == nil {
				k.byName = map[string]*Key{}
			}
			k.byName[name] = child
		}
		k = child
	}
	return k
}

func (o *outliner) assign(k *Key, value *unstable.Node) {
	switch value.Kind {
	case unstable.InlineTable:
		for pairs := value.Children(); o.err == nil && pairs.Next(); {
			o.assign(o.descend(k, pairs.Node()), pairs.Node().Value())
		}
	case unstable.Array:
		k.kind = unstable.Array
		for items := value.Children(); o.err == nil && items.Next(); {
			o.advance(items.Node().Raw)
			o.assign(o.add(k, ""), items.Node())
		}
	default:
		k.kind, k.text = value.Kind, string(value.Data)
	}
}

// add gives parent a child, which is a table until it is assigned something else.
func (o *outliner) add(parent *Key, name string) *Key {
	k := &Key{file: parent.file, line: o.line, parent: parent, depth: parent.depth + 1, name: name, kind: unstable.Table}
	parent.children = append(parent.children, k)
	if k.depth > maxDepth {
		o.err = fmt.Errorf("%s:%d: nested deeper than the limit of %d", k.file, k.line, maxDepth)
	}
	return k
}

func (o *outliner) advance(to unstable.Range) {
	if offset := int(to.Offset); offset > o.offset {
		o.line += bytes.Count(o.data[o.offset:offset], []byte("\n"))
		o.offset = offset
	}
}
