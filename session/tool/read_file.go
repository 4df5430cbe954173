package tool

import (
	"bytes"
	"context"
	_ "embed"
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"

	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/patch"
)

//go:embed read_file.md
var readFileDescription string

const (
	defaultLines = 2000
	longestLine  = 2000
)

type readFileParams struct {
	Path          string  `json:"path"                    jsonschema:"The file, from that machine's cwd."`
	Offset        float64 `json:"offset,omitzero"         jsonschema:"The first line to show, counted from 1."`
	Limit         float64 `json:"limit,omitzero"          jsonschema:"How many lines to show. Default: 2000."`
	EnvironmentID string  `json:"environment_id,omitzero"`
}

func readFile() *Tool { return define("read_file", readFileDescription, prepareReadFile) }

func prepareReadFile(ctx context.Context, call *Call, p readFileParams) (Plan, error) {
	if p.Offset < 0 || p.Limit < 0 {
		return Plan{}, errors.New("offset and limit cannot be negative")
	}
	place, err := call.Step.Place(ctx, p.EnvironmentID)
	if err != nil {
		return Plan{}, err
	}
	path := place.Resolve(p.Path)
	name := path.RelativeTo(place.Cwd)
	call.showUse(place.ID, "Read "+name)
	return planRead(ctx, place, path, machine.MaxFileSize, func(file machine.File) (Result, error) { return showLines(call, name, file, p) })
}

func showLines(call *Call, name string, file machine.File, p readFileParams) (Result, error) {
	decoded, encoding := patch.Decode(file.Data)
	// Before the file is cut into lines, since only a whole private key shows what it is.
	call.Secrets.LearnFile(string(file.Path), decoded)
	lines, err := patch.Lines([]byte(call.Secrets.Mask(string(decoded))))
	if err != nil {
		return Result{}, fmt.Errorf("%s: %w", name, err)
	}
	if p.Offset > max(float64(len(lines)), 1) {
		return Result{}, fmt.Errorf("%s has only %d lines", name, len(lines))
	}
	first, count := int(max(p.Offset, 1))-1, defaultLines
	if p.Limit >= 1 {
		count = int(min(p.Limit, float64(len(lines))))
	}
	text := EncodingNote(decoded, encoding) + numbered(lines, first, min(first+count, len(lines)), call.room())
	if file.Unsaved {
		text += fmt.Sprintf(unsavedNote, name, "this is its text there")
	}
	return Result{Text: text}, nil
}

// EncodingNote returns a line that tells the model how a file differs from plain UTF-8, if it does.
func EncodingNote(text []byte, encoding patch.Encoding) string {
	switch {
	case encoding.IsUTF16():
		return "[This file is in UTF-16. Your edits keep that, but commands such as grep may not read it.]\n"
	case !utf8.Valid(text):
		return "[This file is not UTF-8, so only its ASCII is shown reliably, and \ufffd stands for other bytes. To read those, convert it with a command such as iconv.]\n"
	case bytes.IndexByte(text, 0) >= 0:
		return "[This file has NUL characters in its text.]\n"
	default:
		return ""
	}
}

// numbered shows as much of lines[first:end] as one result can hold.
func numbered(lines []string, first, end, room int) string {
	if len(lines) == 0 {
		return "[The file is empty.]\n"
	}
	var text strings.Builder
	next := first
	for ; next < end; next++ {
		line := fmt.Sprintf("%6d\t%s\n", next+1, patch.Clip(lines[next], min(longestLine, room/2)))
		if text.Len()+len(line) > room && next > first {
			break
		}
		text.WriteString(line)
	}
	if next < len(lines) {
		fmt.Fprintf(&text, "[Lines %d to %d of %d. For more, use offset %d.]\n", first+1, next, len(lines), next+1)
	}
	return text.String()
}
