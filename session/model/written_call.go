package model

import (
	"crypto/rand"
	"errors"
	"regexp"
	"slices"
	"strings"
	"sync"
	"unicode"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// ErrCallAsText is about a reply that may be a call or an answer.
var ErrCallAsText = errors.New("the model wrote a tool call as text")

// CallsIn finds the calls that a model wrote as its answer, which happens when its server
// does not know their notation. Only a text that is nothing but calls of offered tools has
// any, and a call in quotes is none. ErrCallAsText is for a call that is broken, stands among
// words, or may only be quoted: one that the model was shown, or fenced by a model that makes real calls.
func CallsIn(text string, req *Request) ([]*Entry, error) {
	var named []string
	for _, t := range req.Tools {
		if strings.Contains(text, t.Name) || t.Name == "apply_patch" && strings.Contains(text, patchStart) {
			named = append(named, t.Name)
		}
	}
	if len(req.Tools) == 0 || len(named) == 0 && !strings.ContainsAny(text, "<[") {
		return nil, nil
	}
	bare := Unfence(text)
	calls := parseCalls(bare)
	unknown := func(call *Entry) bool { return !slices.Contains(named, call.Name) }
	switch {
	case len(calls) == 0 || slices.ContainsFunc(calls, unknown):
		if looksLikeCall(text, named) {
			return nil, ErrCallAsText
		}
		return nil, nil
	case bare != text && makesRealCalls(req), wasShown(bare, calls, req.History):
		return nil, ErrCallAsText
	}
	return calls, nil
}

// writtenID begins the id of a call that was written as text.
const writtenID = "text_"

// makesRealCalls reports whether a model is known to, or has done so in this conversation.
func makesRealCalls(req *Request) bool {
	return HasBuiltInFacts(req.Model.Name) ||
		slices.ContainsFunc(req.History, func(e *Entry) bool { return e.Kind == Call && !strings.HasPrefix(e.CallID, writtenID) })
}

// Unfence returns what is in the code fence that text consists of, or else text.
func Unfence(text string) string {
	if !strings.HasPrefix(strings.TrimSpace(text), "```") {
		return text
	}
	if match := notation().fenced.FindStringSubmatch(text); match != nil && !strings.Contains(match[1], "\n```") {
		return match[1]
	}
	return text
}

// ObjectIn returns the JSON object that text is, without a fence or quotes round it, or else nil.
func ObjectIn(text string) jsontext.Value {
	value := jsontext.Value(Unfence(text))
	if value.Kind() == '"' && json.Unmarshal(value, &text) == nil {
		value = jsontext.Value(text)
	}
	if value.Kind() != '{' || !value.IsValid() {
		return nil
	}
	return value
}

// notations match the ways in which the families of open models write calls.
type notations struct {
	fenced, quoted      *regexp.Regexp
	wrapper, start      *regexp.Regexp
	function, parameter *regexp.Regexp
	name                *regexp.Regexp
	attempts            []*regexp.Regexp // each finds the name of a tool
}

var notation = sync.OnceValue(func() notations {
	const opener = `<(?:tool_calls?|function_calls?|tools)>|\[TOOL_CALLS\]|<\|python_tag\|>`
	const function = `<(?:function=|invoke name=")`
	return notations{
		fenced: regexp.MustCompile("(?s)^\\s*```(?:\\w*[ \t\r]*\n)?\\s*(.*?)\\s*```\\s*$"),
		quoted: regexp.MustCompile("(?ms)```.*?```|~~~.*?~~~|`[^`\n]*`|^>[^\n]*|\n\r?(?:\n(?:    |\t)[^\n]*)+"),
		// A wrapper is whatever stands round and between calls.
		wrapper:   regexp.MustCompile(`^(?:\s|` + opener + `|</(?:tool_calls?|function_calls?|tools|function)>)*`),
		start:     regexp.MustCompile(`^\s*(?:<tool_call>|\[TOOL_CALLS\]|<\|python_tag\|>|` + function + `)`),
		function:  regexp.MustCompile(`(?s)^` + function + `([\w-]+)"?>(.*?)</(?:function|invoke)>`),
		parameter: regexp.MustCompile(`(?s)^\s*<parameter(?:=| name=")([\w-]+)"?>(?:\r?\n)?(.*?)(?:\r?\n)?</parameter>\s*`),
		name:      regexp.MustCompile(`^([\w-]+)(?:\[ARGS\])?\s*\{`),
		attempts: []*regexp.Regexp{
			// After any family's marker, such as <|tool_call_begin|>.
			regexp.MustCompile(`(?:<[^<>\s]*(?:tool.?call|function.?call|tool.sep|tools|python_tag)[^<>\s]*>|<[^<>\s]*(?:function=|invoke name=")|` +
				`\[TOOL_CALLS\]|\bto=functions\.)(?:[\s\[{":]|name"|call:|functions\.)*([\w-]+)`),
			regexp.MustCompile(`(?m)(?:^|"function":)[\s\[]*\{\s*"(?:name|tool)":\s*"([\w-]+)`),
			regexp.MustCompile(`(?m)^<([\w-]+)>\s*<`),
			regexp.MustCompile(`(?ms)\A[\s\[]*([\w-]+)(?:\(\w+=|\(?\s*\{\s*").*[)}\]]\s*$`),
		},
	}
})

// parseCalls returns nothing unless all of text is calls.
func parseCalls(text string) (calls []*Entry) {
	for {
		if text = text[len(notation().wrapper.FindString(text)):]; text == "" {
			return calls
		}
		var next []*Entry
		if next, text = cutCalls(text); len(next) == 0 {
			return nil
		}
		calls = append(calls, next...)
	}
}

// cutCalls reads the call, or the list of them, that text starts with.
func cutCalls(text string) (calls []*Entry, rest string) {
	if match := notation().function.FindStringSubmatch(text); match != nil {
		return writtenCall(match[1], taggedArguments(match[2])), text[len(match[0]):]
	}
	if match := notation().name.FindStringSubmatch(text); match != nil {
		arguments, rest := cutJSON(text[len(match[0])-1:])
		return writtenCall(match[1], arguments), rest
	}
	value, rest := cutJSON(text)
	list := []jsontext.Value{value}
	if value.Kind() == '[' && json.Unmarshal(value, &list) != nil {
		return nil, ""
	}
	for _, value := range list {
		var call struct {
			Type       string         `json:"type"`
			Name       string         `json:"name"`
			Arguments  jsontext.Value `json:"arguments"`
			Parameters jsontext.Value `json:"parameters"`
		}
		// With another member, such as a description, it is about a tool and not a call of it.
		if json.Unmarshal(value, &call, json.RejectUnknownMembers(true)) != nil || (call.Arguments == nil) == (call.Parameters == nil) {
			return nil, ""
		}
		next := writtenCall(call.Name, append(call.Arguments, call.Parameters...))
		if next == nil {
			return nil, ""
		}
		calls = append(calls, next...)
	}
	return calls, rest
}

func cutJSON(text string) (_ jsontext.Value, rest string) {
	decoder := jsontext.NewDecoder(strings.NewReader(text))
	value, err := decoder.ReadValue()
	if err != nil {
		return nil, ""
	}
	return value.Clone(), text[decoder.InputOffset():]
}

// taggedArguments gives every value as a string. The tool's schema later says which are not.
func taggedArguments(text string) jsontext.Value {
	if value := jsontext.Value(strings.TrimSpace(text)); value.IsValid() {
		return value
	}
	var members []string // in the order written
	for !blank(text) {
		match := notation().parameter.FindStringSubmatch(text)
		if match == nil {
			return nil
		}
		members, text = append(members, string(opaque(match[1]))+":"+string(opaque(match[2]))), text[len(match[0]):]
	}
	return jsontext.Value("{" + strings.Join(members, ",") + "}")
}

func writtenCall(name string, arguments jsontext.Value) []*Entry {
	if arguments = ObjectIn(string(arguments)); arguments == nil {
		return nil
	}
	return []*Entry{{Kind: Call, CallID: writtenID + rand.Text(), Name: name, Text: string(arguments)}}
}

// patchStart begins the input of apply_patch, which a model may write without naming the tool.
const patchStart = "*** Begin Patch"

// looksLikeCall reports whether text starts like a call, or has one of a named tool outside quotes.
func looksLikeCall(text string, named []string) bool {
	text = notation().quoted.ReplaceAllString(Unfence(text), "")
	for _, attempt := range notation().attempts {
		for _, match := range attempt.FindAllStringSubmatch(text, -1) {
			if slices.Contains(named, match[1]) {
				return true
			}
		}
	}
	return notation().start.MatchString(text) || slices.Contains(named, "apply_patch") && strings.Contains("\n"+text, "\n"+patchStart)
}

// wasShown reports whether a message or a result holds one of the calls in text, in any notation. It compares
// letters only, since line numbers, spacing and quotes differ, and without the words of the notations.
func wasShown(text string, calls, history []*Entry) bool {
	notationWords := strings.NewReplacer("parameters", "", "parameter", "", "arguments", "", "ARGS", "", "name", "", "type", "", "function", "")
	bare := func(text string) string { return notationWords.Replace(letters(text)) }
	for _, e := range history {
		shown := sync.OnceValue(func() string { return bare(e.Text) })
		for _, call := range calls {
			if e.FromModel() || !strings.Contains(e.Text, call.Name) {
				continue
			}
			forms := []string{call.Name + call.Text, call.Text + call.Name}
			if letters(call.Text) == "" {
				forms = []string{"toolcall" + call.Name} // the name alone is in any request to use the tool
			}
			if strings.Contains(e.Text, strings.TrimSpace(text)) ||
				slices.ContainsFunc(forms, func(form string) bool { return strings.Contains(shown(), bare(form)) }) {
				return true
			}
		}
	}
	return false
}

func letters(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsLetter(r) {
			return r
		}
		return -1
	}, strings.NewReplacer(`\n`, "", `\t`, "", `\r`, "").Replace(text))
}
