package secret

import (
	"strings"

	"agent-sidecar/internal/lazy"
)

const (
	// keyLineLength is the least that a full line of a key has.
	keyLineLength = 40
	// keyLineGap allows for headers, and for what grep or diff puts before each line.
	keyLineGap = 256
)

var (
	keyMarker   = lazy.Regexp(`-----(BEGIN|END) [A-Z0-9 ]+-----`)
	keyPart     = lazy.Regexp(keyMarker().String() + `|(?:\\n)?([A-Za-z0-9+/]{40,}=*)`)
	keyLastLine = lazy.Regexp(`(?:\\n)?([A-Za-z0-9+/]{4,}=*)(?:\\n|\r?\n)`)
)

// privateKeyLines finds the base64 that follows a private key's first marker or
// leads up to its last, since output may show only one end. Each line is a span
// of its own, so that the text keeps its line numbers.
func privateKeyLines(text string) (spans []span) {
	if !strings.Contains(text, "PRIVATE KEY") {
		return nil
	}
	var lines []span
	inKey, previousEnd := false, 0
	endBlock := func() {
		if inKey {
			spans = append(spans, lines...)
		}
		lines, inKey = nil, false
	}
	for _, match := range keyPart().FindAllStringSubmatchIndex(text, -1) {
		part, gap := text[match[0]:match[1]], text[previousEnd:match[0]]
		if len(gap) > keyLineGap {
			endBlock()
		}
		switch private := strings.Contains(part, "PRIVATE KEY"); {
		case strings.HasPrefix(part, "-----BEGIN"):
			endBlock()
			inKey = private
		case strings.HasPrefix(part, "-----END"):
			if last := keyLastLine().FindStringSubmatchIndex(gap); last != nil && len(lines) > 0 {
				lines = append(lines, span{previousEnd + last[2], previousEnd + last[3]})
			}
			inKey = private
			endBlock()
		case count(part, isUpper) >= keyLineLength/5: // a long path has fewer
			lines = append(lines, span{match[4], match[5]})
		}
		previousEnd = match[1]
	}
	endBlock()
	return spans
}
