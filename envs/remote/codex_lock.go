package remote

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/sandbox"
)

// lockScript takes folders, "--", new files, "--" and old files. It locks the folders
// as our own executor does. It prints the new files that exist, the old ones that have
// hard links (all, if find fails) and an empty name, and holds the locks until it is ended.
const lockScript = `hold() {
	if [ "$1" = -- ]; then
		while shift; [ "$1" != -- ]; do [ -e "$1" ] && printf '%s\000' "$1"; done
		shift
		find "$@" -prune -links +1 -print0 || printf '%s\000' "$@"
		printf '\000'
		read -r _
	elif [ -r "$1" ] && command -v flock >/dev/null; then
		{ shift; flock 9; hold "$@"; } 9<"$1"
	else
		shift
		hold "$@"
	fi
}
hold "$@" 2>/dev/null`

// lock does with a shell what the executor's methods cannot. It keeps other commits away
// from the files of changes, until unlock, and returns those that must not be written into.
func (f codexFiles) lock(ctx context.Context, changes []machine.Change) (suspect map[machine.Path]bool, unlock func(), err error) {
	argv := []string{"/bin/sh", "-c", lockScript, "sh"}
	for _, dir := range machine.Folders(machine.PathsOf(changes)) {
		argv = append(argv, string(dir))
	}
	argv, old := append(argv, "--"), []string{"--", "/dev/null"} // find wants at least one
	for _, change := range changes {
		if change.Before == "" {
			argv = append(argv, string(change.Path))
		} else {
			old = append(old, string(change.Path))
		}
	}
	// Only the system's own programs may run unconfined, and PATH can lead into a workspace.
	env := map[string]string{"PATH": "/usr/bin:/bin:/run/current-system/sw/bin"}
	process, err := f.remote.Start(ctx, machine.Command{Argv: append(argv, old...), Cwd: "/", Env: env, PipeStdin: true}, sandbox.Unconfined())
	if err != nil {
		return nil, nil, fmt.Errorf("locking the files' folders: %w", err)
	}
	unlock = func() { _ = process.Terminate(context.WithoutCancel(ctx)) }

	ctx, cancel := context.WithTimeoutCause(ctx, machine.LockWait, machine.ErrLocked)
	defer cancel()
	output := []byte{0}
	for !bytes.HasSuffix(output, []byte{0, 0}) {
		event, err := process.Next(ctx)
		if ctx.Err() != nil {
			err = context.Cause(ctx)
		} else if errors.Is(err, io.EOF) {
			err = errors.New("the shell that does it has ended")
		}
		if err != nil {
			unlock()
			return nil, nil, fmt.Errorf("locking the files' folders: %w", err)
		}
		output = append(output, event.Data...)
	}
	suspect = map[machine.Path]bool{}
	for name := range strings.SplitSeq(string(output), "\x00") {
		suspect[machine.Path(name)] = true
	}
	return suspect, unlock, nil
}
