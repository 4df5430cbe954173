package replica

import (
	"golang.org/x/sys/unix"

	"agent-sidecar/internal/machine"
)

// EmptyFolders implements envs.MirrorSource.
func (*Set) EmptyFolders(root machine.Path, names []machine.Name) (folders []machine.Name) {
	w, err := newWalker(root, true)
	if err != nil {
		return nil
	}
	defer w.close()
	for _, name := range names {
		folders = append(folders, w.emptyFolders(name)...)
	}
	return folders
}

// emptyFolders returns a folder after all those in it, or nil if the name leads to anything but folders.
func (w *walker) emptyFolders(name machine.Name) (folders []machine.Name) {
	if _, err := w.enter(name+"/file", nil); err != nil {
		return nil
	}
	inside, err := w.current().list()
	if err != nil {
		return nil
	}
	for _, base := range inside {
		below := w.emptyFolders(name + "/" + machine.Name(base))
		if below == nil {
			return nil
		}
		folders = append(folders, below...)
	}
	return append(folders, name)
}

// removeEmptyFolders leaves the walker in the folder above the name.
func (w *walker) removeEmptyFolders(name machine.Name) error {
	for _, folder := range w.emptyFolders(name) {
		if base, err := w.enter(folder, nil); err == nil {
			_ = unix.Unlinkat(w.current().fd, base, unix.AT_REMOVEDIR) // the caller sees what is left
		}
	}
	_, err := w.enter(name, nil)
	return err
}
