package caches

import (
	"bufio"
	"bytes"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"time"

	"agent-sidecar/internal/machine"
)

// Go rewrites the entries of its build cache in place, and there are too many
// to copy. So this program also serves as Go's GOCACHEPROG, inside the sandbox.
const cacheProgramFlag = "--go-cache-program"

// It starts here so that any binary that links this package can be one.
func init() {
	if len(os.Args) == 4 && os.Args[1] == cacheProgramFlag {
		if err := (goCache{theirs: os.Args[2], ours: os.Args[3]}).serve(os.Stdin, os.Stdout); err != nil {
			fmt.Fprintln(os.Stderr, "agent-sidecar's Go cache:", err)
			os.Exit(1)
		}
		os.Exit(0)
	}
}

// cacheProgram returns the command line with which Go starts a goCache.
func (l *Lease) cacheProgram(theirs, ours machine.Path) (string, error) {
	self, err := l.runnableSelf()
	if err != nil {
		return "", err
	}
	if strings.Contains(string(self+theirs+ours), `"`) {
		return "", errors.New("a path has a quotation mark, for which Go has no escape")
	}
	return fmt.Sprintf(`"%s" %s "%s" "%s"`, self, cacheProgramFlag, theirs, ours), nil
}

// runnableSelf returns this program, or a copy of it if commands cannot see it, as on an ssh machine.
func (l *Lease) runnableSelf() (machine.Path, error) {
	name, err := os.Executable()
	if err == nil {
		name, err = filepath.EvalSymlinks(name)
	}
	if err != nil {
		return "", err
	}
	self := machine.Path(name)
	if l.profile.CheckRead(self) == nil {
		return self, nil
	}
	dir, err := openFolder(self.Dir())
	if err != nil {
		return "", err
	}
	defer dir.Close()
	original, _ := dir.stat(self.Base())
	if duplicate, _ := l.project.stat(self.Base()); duplicate.Size != original.Size || duplicate.Mtim != original.Mtim {
		err = l.project.copyFrom(dir, self.Base())
	}
	return l.project.path.Resolve(self.Base()), err
}

// A goCache reads two folders in the format of Go's build cache, and writes one of them.
type goCache struct{ theirs, ours string }

// These are the messages of Go's package cmd/go/internal/cacheprog.
type (
	goRequest struct {
		ID                 int64
		Command            string
		ActionID, OutputID []byte
		BodySize           int64
	}
	goResponse struct {
		ID            int64
		Err           string     `json:",omitempty"`
		KnownCommands []string   `json:",omitempty"`
		Miss          bool       `json:",omitempty"`
		OutputID      []byte     `json:",omitempty"`
		Size          int64      `json:",omitempty"`
		Time          *time.Time `json:",omitempty"`
		DiskPath      string     `json:",omitempty"`
	}
)

func (c goCache) serve(in io.Reader, out io.Writer) error {
	requests, responses := json.NewDecoder(bufio.NewReaderSize(in, 1<<16)), json.NewEncoder(out)
	response := goResponse{KnownCommands: []string{"get", "put"}}
	for responses.Encode(response) == nil {
		var request goRequest
		var body []byte
		err := requests.Decode(&request)
		if err == nil && request.BodySize > 0 {
			err = requests.Decode(&body)
		}
		switch {
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			return err
		case len(request.ActionID) == 0:
			response = goResponse{Err: "the request has no ActionID"}
		case request.Command == "put":
			response = c.put(request, body)
		default:
			if response = getEntry(c.ours, request.ActionID); response.Miss {
				response = getEntry(c.theirs, request.ActionID)
			}
		}
		response.ID = request.ID
	}
	return nil // Go has stopped listening
}

func entryPath(dir string, id []byte, suffix string) string {
	return filepath.Join(dir, hex.EncodeToString(id[:min(len(id), 1)]), hex.EncodeToString(id)+suffix)
}

func getEntry(dir string, action []byte) goResponse {
	var found goResponse
	var recorded []byte
	var nanoseconds int64
	entry, _ := os.ReadFile(entryPath(dir, action, "-a"))
	if _, err := fmt.Sscanf(string(entry), "v1 %x %x %d %d", &recorded, &found.OutputID, &found.Size, &nanoseconds); err != nil || !bytes.Equal(recorded, action) {
		return goResponse{Miss: true}
	}
	found.Time, found.DiskPath = new(time.Unix(0, nanoseconds)), entryPath(dir, found.OutputID, "-d")
	if info, err := os.Stat(found.DiskPath); err != nil || !info.Mode().IsRegular() || info.Size() != found.Size {
		return goResponse{Miss: true}
	}
	return found
}

func (c goCache) put(request goRequest, body []byte) goResponse {
	output := entryPath(c.ours, request.OutputID, "-d")
	entry := fmt.Appendf(nil, "v1 %x %x %20d %20d\n", request.ActionID, request.OutputID, len(body), time.Now().UnixNano())
	err := writeWhole(output, body)
	if err == nil {
		err = writeWhole(entryPath(c.ours, request.ActionID, "-a"), entry)
	}
	if err != nil {
		return goResponse{Err: err.Error()}
	}
	return goResponse{DiskPath: output}
}

// writeWhole keeps a concurrent build from reading half a file.
func writeWhole(name string, content []byte) error {
	if err := os.MkdirAll(filepath.Dir(name), 0o755); err != nil {
		return err
	}
	temporary := fmt.Sprintf("%s.%d", name, time.Now().UnixNano())
	if err := os.WriteFile(temporary, content, 0o644); err != nil {
		return errors.Join(err, os.Remove(temporary))
	}
	return os.Rename(temporary, name)
}
