package buffer

import "agent-sidecar/internal/machine"

// Saved returns the file of a buffer that has just been saved, and the bytes that
// the editor wrote. If the file has changed again since, they are the buffer's text.
func (s *Store) Saved(uri string) (path machine.Path, data []byte, ok bool) {
	doc, ok := s.get(uri)
	if !ok {
		return "", nil, false
	}
	if file, _ := onDisk(doc.path); shows(doc.text, file.Data) {
		return doc.resolved, file.Data, true
	}
	return doc.resolved, []byte(doc.text), true
}
