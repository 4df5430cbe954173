package guidance

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/patch"
)

// documentNames are in order of preference: only the first that a folder has is used.
var documentNames = []string{overrideName, "AGENTS.md", "CLAUDE.md", ".claude/CLAUDE.md"}

// overrideName counts even if it is blank, which is how a user turns a folder's instructions off.
const overrideName = "AGENTS.override.md"

// A Document is one AGENTS.md, or a file that stands in for it.
type Document struct {
	Path machine.Path
	Text string
}

func (f *Found) addDocuments(p project) {
	var files []machine.File
	for _, dir := range slices.Backward(p.dirs) {
		for _, name := range documentNames {
			file := p.at[dir.Resolve(name)]
			if err := p.boundaryAt(dir).check(file); err != nil {
				f.warnf("%s could not be read: %v", dir.Resolve(name), err)
			} else if file.Kind == machine.Regular && (name == overrideName || !isBlank(file)) {
				files = append(files, file)
				break
			}
		}
	}
	budget := p.query.MaxBytes
	share := fairShare(files, budget)
	for _, file := range files {
		text := clean(file.Data[:min(len(file.Data), share)])
		switch {
		case budget == 0 || text == "":
			continue
		case patch.Binary([]byte(text)):
			f.warnf("%s is not UTF-8 text; save it as UTF-8", file.Path)
			continue
		case file.Size > int64(share):
			f.warnf("%s was cut to %d of its %d bytes; project_doc_max_bytes raises the limit", file.Path, share, file.Size)
			text += "\n[the rest of this file is left out]"
		}
		if strings.ContainsRune(strings.TrimRight(clean(file.Data), "\uFFFD"), '\uFFFD') && !utf8.Valid(file.Data) {
			f.warnf("%s is not UTF-8, so the model cannot read all of its characters; save it as UTF-8", file.Path)
		}
		f.Documents = append(f.Documents, Document{Path: file.Path, Text: text})
	}
}

func isBlank(file machine.File) bool {
	return file.Size == int64(len(file.Data)) && clean(file.Data) == ""
}

// fairShare returns the most that each file may contribute. Only the longest
// are cut, so that a huge file at the root cannot crowd out a deeper one.
func fairShare(files []machine.File, budget int) int {
	bySize := slices.SortedFunc(slices.Values(files), func(a, b machine.File) int { return cmp.Compare(a.Size, b.Size) })
	left := budget
	for i, file := range bySize {
		if share := left / (len(bySize) - i); file.Size > int64(share) {
			return share
		}
		left -= int(file.Size)
	}
	return budget
}

// clean makes a file read the same however it was saved.
func clean(data []byte) string {
	decoded, _, _ := transform.Bytes(unicode.BOMOverride(transform.Nop), data) // it replaces what it cannot decode
	text := strings.ToValidUTF8(string(decoded), "\uFFFD")
	return strings.TrimSpace(strings.ReplaceAll(strings.ReplaceAll(text, "\r\n", "\n"), "\r", "\n"))
}

func (f *Found) warnf(format string, args ...any) {
	f.Warnings = append(f.Warnings, fmt.Sprintf(format, args...))
}
