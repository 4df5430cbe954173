package guidance

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"agent-sidecar/internal/machine"
)

const (
	documentName = "AGENTS.md"
	overrideName = "AGENTS.override.md" // replaces its sibling
)

// A Document is one AGENTS.md.
type Document struct {
	Path machine.Path
	Text string
}

func (f *Found) addDocuments(p project) {
	var files []machine.File
	for _, dir := range slices.Backward(p.dirs) {
		for _, name := range []string{overrideName, documentName} {
			file := p.at[dir.Resolve(name)]
			if err := p.boundaryAt(dir).check(file); err != nil {
				f.warnf("%s could not be read: %v", dir.Resolve(name), err)
			} else if file.Kind == machine.Regular {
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
		case strings.ContainsRune(text, 0):
			f.warnf("%s is not UTF-8 text; save it as UTF-8", file.Path)
			continue
		case file.Size > int64(share):
			f.warnf("%s was cut to %d of its %d bytes; project_doc_max_bytes raises the limit", file.Path, share, file.Size)
			text += "\n[the rest of this file is left out]"
		}
		f.Documents = append(f.Documents, Document{Path: file.Path, Text: text})
	}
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
	text := strings.TrimPrefix(strings.ToValidUTF8(string(data), "\uFFFD"), "\uFEFF")
	return strings.TrimSpace(strings.ReplaceAll(strings.ReplaceAll(text, "\r\n", "\n"), "\r", "\n"))
}

func (f *Found) warnf(format string, args ...any) {
	f.Warnings = append(f.Warnings, fmt.Sprintf(format, args...))
}
