package policy

import (
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

// unknown stands in argv for a word that only the running shell can resolve,
// to any number of words. No real argument holds a NUL.
const unknown = "\x00"

// known returns the words before the first unknown one, and whether that is all.
func known(argv []string) (words []string, all bool) {
	if i := slices.Index(argv, unknown); i >= 0 {
		return argv[:i], false
	}
	return argv, true
}

// resolveWord returns the argument that a word becomes, or unknown.
func resolveWord(word *syntax.Word) string {
	text, ok := unquote(word.Parts, "")
	if !ok || expands(word) {
		return unknown
	}
	return text
}

// resolvePattern is resolveWord, but leaves wildcards as they are.
func resolvePattern(word *syntax.Word) string {
	if text, ok := unquote(word.Parts, ""); ok {
		return text
	}
	return unknown
}

// expands reports whether a word has unquoted wildcards or a brace list.
func expands(word *syntax.Word) bool {
	var bare []byte
	for _, part := range word.Parts {
		if literal, ok := part.(*syntax.Lit); ok {
			for i := 0; i < len(literal.Value); i++ {
				if literal.Value[i] == '\\' {
					i++
				} else {
					bare = append(bare, literal.Value[i])
				}
			}
		}
	}
	_, inBrackets, _ := strings.Cut(string(bare), "[")
	_, inBraces, _ := strings.Cut(string(bare), "{")
	return strings.ContainsAny(string(bare), "*?") || strings.Contains(inBrackets, "]") ||
		strings.Contains(inBraces, "}") && (strings.Contains(inBraces, ",") || strings.Contains(inBraces, ".."))
}

// The characters that a backslash escapes. Outside quotes, it escapes any.
const (
	escapableInQuotes  = "$`\\\""
	escapableInHeredoc = "$`\\"
)

// unquote returns the text of parts that need no expansion.
func unquote(parts []syntax.WordPart, escapable string) (string, bool) {
	var text strings.Builder
	for _, part := range parts {
		switch part := part.(type) {
		case *syntax.Lit:
			for i := 0; i < len(part.Value); i++ {
				if part.Value[i] == '\\' && i+1 < len(part.Value) && (escapable == "" || strings.IndexByte(escapable, part.Value[i+1]) >= 0) {
					i++
				}
				text.WriteByte(part.Value[i])
			}
		case *syntax.SglQuoted:
			if part.Dollar && strings.Contains(part.Value, `\`) {
				return "", false
			}
			text.WriteString(part.Value)
		case *syntax.DblQuoted:
			inner, ok := unquote(part.Parts, escapableInQuotes)
			if !ok {
				return "", false
			}
			text.WriteString(inner)
		default:
			return "", false
		}
	}
	return text.String(), true
}

// splitWords splits a line as a shell would, without expanding anything.
func splitWords(line string) (argv []string, ok bool) {
	for word, err := range syntax.NewParser().WordsSeq(shallowReader{strings.NewReader(line)}) {
		if err != nil {
			return nil, false
		}
		text, ok := unquote(word.Parts, "")
		if !ok {
			text = line[word.Pos().Offset():word.End().Offset()]
		}
		argv = append(argv, text)
	}
	return argv, true
}
