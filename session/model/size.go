package model

import "unicode"

const (
	bytesPerToken = 4
	// imageTokens is about what providers charge for a picture of any size.
	imageTokens = 1500
)

// EstimateTokens guesses what entries cost, where no provider has counted yet.
func EstimateTokens(entries []*Entry) int { return Size(entries) / bytesPerToken }

// Size measures entries in bytes of text. An image counts as the text that costs as much.
func Size(entries []*Entry) int {
	const framing = 16
	size := 0
	for _, e := range entries {
		size += framing + len(e.Text) + len(e.Images)*imageTokens*bytesPerToken
	}
	return size
}

// Overhead guesses the tokens that a request takes beside its history.
func (r *Request) Overhead() int {
	const framing = 64
	size := len(r.Instructions) + len(r.OutputSchema)
	for _, t := range r.Tools {
		size += framing + len(t.Name) + len(t.Description) + len(t.Parameters)
	}
	return size / bytesPerToken
}

// LeastTokens is a count that no tokenizer should stay under: one for each word. Runs of spaces or
// punctuation can cost almost nothing, and servers may leave out reasoning and images, so none of those count.
func LeastTokens(entries ...*Entry) int {
	tokens := 0
	for _, e := range entries {
		if e.Kind == Reasoning {
			continue
		}
		words, inWord := 0, false
		for _, r := range e.Text {
			was := inWord
			if inWord = unicode.IsLetter(r) || unicode.IsDigit(r); inWord && !was {
				words++
			}
		}
		tokens += min(words, len(e.Text)/(bytesPerToken+1))
	}
	return tokens
}
