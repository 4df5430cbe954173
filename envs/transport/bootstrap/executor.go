package bootstrap

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"

	"agent-sidecar/envs"
	"agent-sidecar/internal/home"
	"agent-sidecar/internal/version"
)

// platformOf turns the output of `uname -sm` into Go's OS-ARCH.
func platformOf(uname string) string {
	system, machine, _ := strings.Cut(strings.ToLower(uname), " ")
	switch machine {
	case "x86_64":
		machine = "amd64"
	case "aarch64":
		machine = "arm64"
	}
	return system + "-" + machine
}

func supported(platform string) bool {
	return slices.Contains([]string{"linux-amd64", "linux-arm64", "darwin-amd64", "darwin-arm64"}, platform)
}

// An executor is a binary that can be uploaded. It stays open, so that what is
// sent is what was summed even if the user upgrades in between.
type executor struct {
	file *os.File
	size int64
	sum  []byte
}

// executors holds what has been found, by platform, so that many hosts and
// every reconnection share one reading of the file.
var executors struct {
	sync.Mutex
	found map[string]*executor
}

// findExecutor returns nil if we have no binary for the platform.
func findExecutor(platform string) (*executor, error) {
	executors.Lock()
	defer executors.Unlock()
	if found := executors.found[platform]; found != nil {
		return found, nil
	}
	for _, path := range candidates(platform) {
		file, err := os.Open(path)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		}
		if err != nil {
			return nil, err
		}
		hash := sha256.New()
		size, err := io.Copy(hash, file)
		if err != nil {
			_ = file.Close()
			return nil, err
		}
		if executors.found == nil {
			executors.found = map[string]*executor{}
		}
		executors.found[platform] = &executor{file: file, size: size, sum: hash.Sum(nil)}
		return executors.found[platform], nil
	}
	return nil, nil
}

// candidates lists where a platform's binary may be, best first. The whole program will do, but is twice the size.
func candidates(platform string) (paths []string) {
	own := platform == runtime.GOOS+"-"+runtime.GOARCH
	if !supported(platform) && !own {
		return nil // and the far machine's text is no part of a path
	}
	lean, whole := executorName(platform), "agent-sidecar-"+platform
	if dirs, err := home.Find(); err == nil {
		given := filepath.Join(dirs.Config, "executors", version.Version)
		paths = append(paths, filepath.Join(given, lean), filepath.Join(given, whole))
	}
	self, err := os.Executable()
	if err == nil {
		self, err = filepath.EvalSymlinks(self)
	}
	if err != nil {
		return paths
	}
	beside := filepath.Dir(self)
	installed, checkout := filepath.Join(beside, "../libexec/agent-sidecar"), filepath.Join(beside, "../dist")
	if own { // what is in a checkout's dist may be older than we are
		return append(paths, filepath.Join(beside, lean), filepath.Join(installed, lean), self)
	}
	for _, dir := range []string{beside, installed, checkout} {
		paths = append(paths, filepath.Join(dir, lean), filepath.Join(dir, whole))
	}
	return paths
}

func executorName(platform string) string { return "agent-sidecar-executor-" + platform }

// offer is the line that tells the script what we can send.
func (e *executor) offer() string {
	if e == nil {
		return "none"
	}
	return fmt.Sprintf("%x %x %d", e.sum[:8], e.sum, e.size)
}

func (e *executor) send(to io.Writer) error {
	_, err := io.Copy(to, io.NewSectionReader(e.file, 0, e.size))
	return err
}

func missingExecutor(platform string) error {
	if !supported(platform) {
		return envs.WithRemedy(fmt.Errorf("the machine is %.40q; the executor runs on Linux and macOS, on amd64 and arm64", platform),
			"if agent-sidecar "+version.Version+" builds for it, put that on its PATH")
	}
	paths := append(candidates(platform), "agent-sidecar's own folder")
	return envs.WithRemedy(fmt.Errorf("the machine is %s, and there is no agent-sidecar %s for that, here or on its PATH", platform, version.Version),
		"run `make dist` in the source, and copy dist/"+executorName(platform)+" to "+paths[0])
}
