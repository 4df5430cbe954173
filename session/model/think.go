package model

import (
	"strings"
	"unicode"
)

// thinkTags are those in which open models write their reasoning, and which some servers leave in the answer.
var thinkTags = []struct{ open, close string }{{"<think>", "</think>"}, {"<thinking>", "</thinking>"}, {"[THINK]", "[/THINK]"}}

// A thinkSplitter parts streamed text into the reasoning that it starts with and the answer.
// A tag anywhere else is part of the answer.
type thinkSplitter struct {
	state  thinkState
	closer string
	held   string // what may turn out to be part of a tag
}

type thinkState int

const (
	beforeThought thinkState = iota
	inThought
	afterThought
	inAnswer
)

// maxIndent bounds the space before a tag, so that a reply of nothing else is not held for ever.
const maxIndent = 64

func (s *thinkSplitter) split(delta string) (thought, answer string) {
	text := s.held + delta
	s.held = ""
	if s.state == beforeThought {
		start := strings.TrimLeftFunc(text, unicode.IsSpace)
		for _, tag := range thinkTags {
			if rest, ok := strings.CutPrefix(start, tag.open); ok {
				text, s.state, s.closer = rest, inThought, tag.close
			} else if strings.HasPrefix(tag.open, start) && len(text) < maxIndent {
				s.held = text
				return "", ""
			}
		}
	}
	if s.state == inThought {
		var closed bool
		if thought, text, closed = strings.Cut(text, s.closer); !closed {
			if i := strings.LastIndexByte(thought, s.closer[0]); i >= 0 && strings.HasPrefix(s.closer, thought[i:]) {
				thought, s.held = thought[:i], thought[i:]
			}
			return thought, ""
		}
		s.state = afterThought
	}
	if s.state == afterThought {
		if text = strings.TrimLeftFunc(text, unicode.IsSpace); text == "" {
			return thought, ""
		}
	}
	s.state = inAnswer
	return thought, text
}

// splitThought does the same for a whole text. It also knows the reasoning whose
// opening tag the chat template wrote, by a closing tag on a line of its own.
func splitThought(text string) (thought, answer string) {
	var s thinkSplitter
	thought, answer = s.split(text)
	if s.closer != "" {
		return thought + s.held, answer
	}
	thought, answer, closed := strings.Cut(text, "\n</think>\n")
	if closed && !strings.Contains(thought, "<think>") && strings.Count(thought, "```")%2 == 0 {
		return thought, strings.TrimLeftFunc(answer, unicode.IsSpace)
	}
	return "", text
}
