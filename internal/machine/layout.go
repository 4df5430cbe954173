package machine

import "io/fs"

// AnyFolder is the mode of a folder whose permissions are not known. It matches every
// folder, and a folder that is made with it gets the default mode.
const AnyFolder = fs.ModeDir | fs.ModeIrregular

// A LayoutChange changes no file's content: it makes or removes an empty folder, gives
// a folder a new mode, or moves something whose content no Checkpoint holds.
type LayoutChange struct {
	Path Path `json:"path"`
	// Before and After are the folder's modes, with fs.ModeDir. Zero means that there is no folder.
	Before fs.FileMode `json:"before,omitzero"`
	After  fs.FileMode `json:"after,omitzero"`
	// From is set for a move to Path, which has no modes.
	From Path `json:"from,omitzero"`
	// Identity, if set, is that of what is moved. Nothing else that is at From will do.
	Identity string `json:"identity,omitzero"`
	// Swap is set for an exchange of all that is at Path, which has no modes either.
	Swap Swap `json:"swap,omitzero"`
	// Contested is as in a TreeChange.
	Contested bool `json:"contested,omitzero"`
}

// A Swap exchanges what is at a path for a version on one of its machine's shelves, which is how a copy is undone and redone.
type Swap struct {
	Shelf string `json:"shelf"`
	// From and To are the machine's fingerprints of the two versions. An empty one stands for nothing.
	From string `json:"from,omitzero"`
	To   string `json:"to,omitzero"`
}
