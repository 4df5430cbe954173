package replica

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/go-json-experiment/json"

	"agent-sidecar/envs"
	"agent-sidecar/envs/local/tree"
	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/sandbox"
)

var errStale = errors.New("the folder is not as the push expects it")

// ServePush is the service of an envs.PushStream. Nothing changes until every file has
// arrived, so a broken link or a full disk leaves the folder as it was.
func (s *Set) ServePush(ctx context.Context, stream envs.Stream, push machine.Push, _ sandbox.Profile) (err error) {
	end := s.pushes.begin(push.ID)
	if push.After != "" {
		err = s.AwaitPush(ctx, push.After)
	}
	var receipt machine.Receipt
	if err == nil {
		receipt, err = s.catalog(push.Root).receive(stream, push)
	}
	if errors.Is(err, errStale) {
		receipt, err = machine.Receipt{Stale: true}, nil
	}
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
	staging  *staging // nil until a file has come
	modeless bool
	// lastMissing spares most files the search for their new folder.
	lastMissing machine.Name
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
		return receipt, errStale
	} else if err != nil {
		return receipt, err
	}
	defer w.close()
	root := w.open[0]
	if push.Claim {
		if err := root.claim(push.MirrorID); err != nil {
			return receipt, fmt.Errorf("writing in %s: %w", c.root, err)
		}
	}
	found := root.marker()
	if !found.admits(push) {
		return receipt, errStale
	}
	r := &receiver{walker: w, push: push, root: c.root, modeless: found.modeless}
	if err := r.checkFilled(); err != nil {
		return receipt, err
	}
	defer func() { r.staging.remove() }()
	files, err := r.stageAll(bufio.NewReaderSize(stream, streamBuffer))
	if err != nil {
		return receipt, err
	} else if len(files) == 0 && push.Serial == 0 {
		r.makeFolder()
		return receipt, nil
	}

	c.mu.Lock()
	defer c.mu.Unlock()
	w.leave(1) // a folder may have been removed while the files travelled
	if err := r.checkFilled(); err != nil {
		return receipt, err
	}
	unlock, err := root.advanceMarker(push)
	if err != nil {
		return receipt, err
	}
	defer unlock()
	defer r.makeFolder() // last, since a removal takes an emptied folder along
	receipt.Serial = push.Serial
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
		_, _ = r.enter(name+"/file", r.makeMissing)
	}
}

// checkFilled keeps files and commands out of an emptied folder, since they would make that look like an ordinary change.
func (r *receiver) checkFilled() error {
	if len(r.push.Holds) == 0 {
		return nil
	}
	w, err := newWalker(r.root, false) // an exact one would list each folder on the way
	if err != nil {
		return errStale
	}
	defer w.close()
	for _, name := range r.push.Holds {
		if !name.Valid() {
			continue
		}
		base, err := w.enter(name, nil)
		if err == nil {
			_, err = w.stat(base)
		}
		if !isAbsent(err) {
			return nil
		}
	}
	return errStale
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
