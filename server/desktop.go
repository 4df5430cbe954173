package server

import (
	"cmp"
	"context"
	"os/exec"
	"runtime"
	"time"

	"agent-sidecar/internal/sandbox"
	"agent-sidecar/internal/termtext"
)

// notifyWait bounds a notifier, which may wait for a desktop that is not there.
const notifyWait = 5 * time.Second

// notify shows a desktop notification, if this machine has a way to. Some desktops read markup in news, but none in a title.
func (st *steward) notify(ctx context.Context, title, news string) {
	ctx, cancel := context.WithTimeout(ctx, notifyWait)
	defer cancel()
	title = termtext.Visible(cmp.Or(title, "A thread"))
	program, args := "notify-send", []string{"--app-name=agent-sidecar", "--", title, news}
	if runtime.GOOS == "darwin" {
		program, args = "osascript", []string{"-e", "on run argv", "-e", "display notification (item 2 of argv) with title (item 1 of argv)", "-e", "end run", "--", title, news}
	}
	// It runs outside the sandbox, so it must not be one that a command has put into the workspace.
	searchPath, err := st.host.TrustedSearchPath(ctx)
	if path, missing := sandbox.LookPathIn(searchPath, program); missing == nil {
		cmd := exec.CommandContext(ctx, path, args...)
		cmd.Dir, cmd.Env = "/", append(cmd.Environ(), "PATH="+searchPath)
		err = cmd.Run()
	}
	if err != nil {
		st.log.Warn("could not show a notification", "error", err)
	}
}
