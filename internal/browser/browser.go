// Package browser opens a page on the user's desktop.
package browser

import (
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"syscall"
)

// systemPath leaves out the workspace, where a command may have put a program.
const systemPath = "PATH=/usr/local/bin:/usr/bin:/bin:/snap/bin"

// Open tries to show an http or https address. The caller prints it too, as there may be no browser.
func Open(address string) {
	program := os.Getenv("BROWSER")
	switch {
	case filepath.IsAbs(program):
	case runtime.GOOS == "darwin":
		program = "/usr/bin/open"
	case os.Getenv("DISPLAY") != "" || os.Getenv("WAYLAND_DISPLAY") != "":
		program = "/usr/bin/xdg-open"
	default:
		return
	}
	cmd := exec.Command(program, address) //nolint:noctx // the browser outlives us
	cmd.Dir, cmd.Env, cmd.SysProcAttr = "/", append(os.Environ(), systemPath), &syscall.SysProcAttr{Setsid: true}
	if cmd.Start() == nil {
		go func() { _ = cmd.Wait() }()
	}
}
