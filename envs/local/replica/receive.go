package replica

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json"
	"golang.org/x/sys/unix"

	"agent-sidecar/envs"
	"agent-sidecar/envs/local/tree"
	"agent-sidecar/internal/durable"
	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/sandbox"
)

// ServePush is the service of an envs.PushStream. Nothing changes until every file has
// arrived, so a broken link or a full disk leaves the folder as it was.
func (s *Set) ServePush(_ context.Context, stream envs.Stream, push machine.Push, _ sandbox.Profile) error {
	end := s.pushes.begin(push.ID)
	receipt, err := s.catalog(push.Root).receive(stream, push)
	if end(err == nil && receipt.Whole()); err != nil {
		return err
	}
	return json.MarshalWrite(stream, receipt)
}

// ServeSurvey is the service of an envs.SurveyStream.
func (s *Set) ServeSurvey(ctx context.Context, stream envs.Stream, query machine.SurveyQuery, _ sandbox.Profile) error {
	survey, err := s.Survey(ctx, query)
	if err != nil {
		return err
	}
	return json.MarshalWrite(stream, survey)
}

// A receiver carries out one push.
type receiver struct {
	*walker
	push     machine.Push
	root     machine.Path
	staging  int // the descriptor of that folder, once it is made
	modeless bool
}

// A stagedFile has arrived. Unless it is a removal, it waits in the staging folder.
type stagedFile struct {
	machine.PushedFile
	stagedAs string
	outcome  machine.PushException
}

func (c *catalog) receive(stream io.Reader, push machine.Push) (receipt machine.Receipt, err error) {
	if strings.ContainsAny(push.Aside, "/\x00") || push.Aside == "" || push.MirrorID == "" {
		return receipt, errors.New("a push needs a mirrorId, and an aside that can end a name")
	}
	if push.Claim {
		if err := os.MkdirAll(string(c.root), 0o777); err != nil { //nolint:gosec // as mkdir does
			return receipt, err
		}
	}
	w, err := newWalker(c.root, true)
	if isAbsent(err) {
		return machine.Receipt{Stale: true}, nil
	} else if err != nil {
		return receipt, err
	}
	defer w.close()
	r := &receiver{walker: w, push: push, root: c.root, staging: -1}
	if ours, err := r.claim(); !ours {
		return machine.Receipt{Stale: true}, err
	}
	defer r.clearStaging()
	defer r.makeFolder() // last, since a removal takes an emptied folder along
	files, err := r.stageAll(bufio.NewReaderSize(stream, streamBuffer))
	if err != nil || len(files) == 0 {
		return receipt, err
	}

	c.mu.Lock()
	defer c.mu.Unlock()
	err = tree.Exempt(r.paths(files), func() error { return r.placeAll(files) })
	for _, file := range files {
		if outcome := file.outcome; outcome.Failure == "" && !outcome.Kept && err == nil {
			// The sender knows of this change, so it is not logged.
			known := c.wantLocked(file.Name)
			known.Revision, known.size, known.mode, known.unknown, known.stamp = file.After, file.Size, file.Mode, false, stamp{}
		}
		if file.outcome != (machine.PushException{}) {
			file.outcome.Name = file.Name
			receipt.Exceptions = append(receipt.Exceptions, file.outcome)
		}
	}
	return receipt, err
}

// makeFolder leaves a failure for the command that needs the folder to report.
func (r *receiver) makeFolder() {
	if name := r.push.Folder; name != "" && name.Valid() {
		_, _ = r.enter(name+"/file", func(part string, _ error) error { return unix.Mkdirat(r.current().fd, part, 0o777) })
	}
}

// claim reports whether the folder is as the push expects it.
func (r *receiver) claim() (bool, error) {
	root := r.open[0]
	if r.push.Claim {
		_ = unix.Unlinkat(root.fd, markerName, 0)
		err := create(root.fd, markerName, 0o644, true, func(w io.Writer) error {
			_, err := io.WriteString(w, r.push.MirrorID+"\n")
			return err
		})
		if err != nil {
			return false, fmt.Errorf("writing in %s: %w", r.root, err)
		}
	}
	var id string
	if id, r.modeless = r.marker(); id != r.push.MirrorID || !r.push.Filled {
		return id == r.push.MirrorID, nil
	}
	names, err := root.list()
	return slices.ContainsFunc(names, func(name string) bool { return name[0] != '.' }), err
}

func create(dir int, name string, mode uint32, flush bool, fill func(io.Writer) error) error {
	fd, err := unix.Openat(dir, name, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL|unix.O_NOFOLLOW|unix.O_CLOEXEC, mode)
	if err != nil {
		return err
	}
	if err = fill(descriptor(fd)); err != nil || !flush {
		return cmp.Or(err, unix.Close(fd))
	}
	file := os.NewFile(uintptr(fd), name)
	return cmp.Or(durable.Sync(file), file.Close())
}

func (r *receiver) stageAll(in *bufio.Reader) (files []*stagedFile, _ error) {
	isPrivate := private(r.root, r.push.Hidden)
	for {
		header, err := in.ReadSlice('\n')
		if errors.Is(err, io.EOF) && len(header) == 0 {
			return files, nil
		} else if err != nil {
			return nil, err
		}
		file := &stagedFile{stagedAs: strconv.Itoa(len(files))}
		if err := json.Unmarshal(header, &file.PushedFile); err != nil {
			return nil, err
		}
		files = append(files, file)
		if isPrivate(file.Name) {
			file.outcome.Failure = "that name is hidden or reserved there"
			_, err = io.CopyN(io.Discard, in, file.Size)
		} else if file.After.Exists() {
			err = r.stage(file, io.LimitReader(in, file.Size))
		}
		if err != nil {
			return nil, fmt.Errorf("writing %s: %w", file.Name.In(r.root), err)
		}
	}
}

func (r *receiver) stage(file *stagedFile, content io.Reader) error {
	if err := r.openStaging(); err != nil {
		return err
	}
	link := file.After.Sum.IsLink()
	fill := func(w io.Writer) error {
		arrived, size, err := copyHashing(w, content, link, file.Mode, r.buffer)
		if err == nil && size != file.Size {
			return io.ErrUnexpectedEOF
		}
		if arrived != file.After {
			file.After, file.outcome.Arrived = arrived, arrived
		}
		return err
	}
	if !link {
		return create(r.staging, file.stagedAs, uint32(file.Mode.Perm()), r.push.Flush, fill)
	}
	var target strings.Builder
	if err := fill(&target); err != nil {
		return err
	}
	return unix.Symlinkat(target.String(), r.staging, file.stagedAs)
}

// openStaging makes a staging folder of this push's own. What a killed one has left goes.
func (r *receiver) openStaging() (err error) {
	if r.staging >= 0 {
		return nil
	}
	if err := os.RemoveAll(string(r.root.Resolve(stagingName))); err != nil {
		return err
	}
	if err := unix.Mkdirat(r.open[0].fd, stagingName, 0o700); err != nil {
		return err
	}
	r.staging, err = openDir(r.open[0].fd, stagingName)
	return err
}

func (r *receiver) clearStaging() {
	if r.staging >= 0 {
		_ = unix.Close(r.staging)
		_ = os.RemoveAll(string(r.root.Resolve(stagingName))) // or the next push does it
	}
}

// paths returns those of the files, and of the folders that may come or go with them.
func (r *receiver) paths(files []*stagedFile) (paths []machine.Path) {
	known := map[machine.Path]bool{r.root: true}
	for _, file := range files {
		if file.outcome.Failure != "" {
			continue
		}
		for path := file.Name.In(r.root); !known[path]; path = path.Dir() {
			paths, known[path] = append(paths, path), true
		}
	}
	return paths
}
