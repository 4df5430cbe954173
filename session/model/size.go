package model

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
