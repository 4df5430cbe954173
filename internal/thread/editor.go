package thread

// An EditorView is what the user has before them when they send a message.
type EditorView struct {
	// Active is the file that has the cursor, or that had it last.
	Active *Cursor `json:"active,omitzero"`
	// Open lists the open files, the most recently used first.
	Open []FileRef `json:"open,omitempty"`
}

// A Cursor is a place in a file.
type Cursor struct {
	FileRef
	Line int `json:"line,omitzero"` // from 1
	// EndLine, if set, is the last line of a selection that starts at Line.
	EndLine int `json:"endLine,omitzero"`
}
