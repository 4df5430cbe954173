package replica

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"io/fs"
	"maps"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"agent-sidecar/envs/local/tree"
	"agent-sidecar/internal/machine"
)

const (
	// dataBudget is how much content travels with a Survey.
	dataBudget = 1 << 20
	// maxBriefSurvey is how many files a Survey may have to travel with a command's exit.
	maxBriefSurvey = 1000
	// logSlack is how many changes a catalog remembers beyond one for each file.
	logSlack = 100_000
)

// A catalog knows the Revision of each file below a root, and the order in which they changed.
type catalog struct {
	root machine.Path

	mu       sync.Mutex // guards the rest
	follower *tree.Follower
	files    map[machine.Name]*record
	// unlisted are the wanted files that the index may not list. Each survey looks at them itself.
	unlisted map[machine.Name]bool
	// A cursor is the epoch and a length of the log.
	epoch string
	log   []machine.Name
}

type record struct {
	machine.Revision
	size            int64
	mode            fs.FileMode
	listed, unknown bool
	// wanted means that the other side has it, so it is followed even if it is ignored here.
	wanted bool
	stamp  stamp // of an unlisted file, unless it had only just changed
}

type stamp struct {
	inode   uint64
	changed int64
}

func newCatalog(root machine.Path, follower *tree.Follower) *catalog {
	return &catalog{root: root, follower: follower, epoch: rand.Text(), files: map[machine.Name]*record{}, unlisted: map[machine.Name]bool{}}
}

// Survey implements envs.Mirrors.
func (s *Set) Survey(ctx context.Context, query machine.SurveyQuery) (machine.Survey, error) {
	c := s.catalog(query.Root)
	c.mu.Lock()
	defer c.mu.Unlock()
	isPrivate := private(c.root, query.Hidden)
	also := slices.DeleteFunc(slices.Clone(query.Also), isPrivate)
	for _, name := range also {
		c.wantLocked(name)
	}
	if err := c.refreshLocked(ctx); err != nil {
		return machine.Survey{}, err
	}
	names, complete := c.sinceLocked(query.Since)
	names = slices.Concat(slices.DeleteFunc(names, isPrivate), also)
	slices.Sort(names)

	survey := machine.Survey{Root: c.root, Cursor: c.epoch + ":" + strconv.Itoa(len(c.log)), Tag: query.Tag, Complete: complete}
	for _, name := range slices.Compact(names) {
		file := machine.SurveyedFile{Name: name}
		if r := c.files[name]; r != nil {
			file.Revision, file.Size, file.Mode, file.Ignored, file.Unknown = r.Revision, r.size, r.mode, !r.listed, r.unknown
		}
		survey.Files = append(survey.Files, file)
	}
	w, err := newWalker(c.root, false)
	if survey.Missing = errors.Is(err, unix.ENOENT); survey.Missing {
		return survey, nil
	} else if err != nil {
		return machine.Survey{}, err
	}
	defer w.close()
	found := w.open[0].marker()
	if survey.MirrorID, survey.Serial, survey.Modeless = found.id, found.serial, found.modeless; query.WithData && !complete {
		addData(w, survey.Files)
	}
	return survey, nil
}

// Hash implements envs.MirrorSource.
func (s *Set) Hash(ctx context.Context, root machine.Path) {
	c := s.catalog(root)
	c.mu.Lock()
	defer c.mu.Unlock()
	_ = c.refreshLocked(ctx)
}

// BriefSurvey returns the answer to a query if that is small enough for a command's exit, and otherwise withholds it.
func (s *Set) BriefSurvey(query machine.SurveyQuery) *machine.Survey {
	survey, err := s.Survey(context.Background(), query)
	if err != nil || survey.Complete || len(survey.Files) > maxBriefSurvey {
		return &machine.Survey{Root: query.Root, Withheld: true}
	}
	return &survey
}

func addData(w *walker, files []machine.SurveyedFile) {
	room := int64(dataBudget)
	for i, file := range files {
		if !file.Exists() || file.Size > room {
			continue
		}
		if content := w.contents(file.Name, file.Size); content.Revision() == file.Revision {
			files[i].Data, room = content.Data, room-file.Size
		}
	}
}

// sinceLocked returns the names that have changed since a cursor, or else all.
func (c *catalog) sinceLocked(cursor string) (names []machine.Name, complete bool) {
	epoch, length, _ := strings.Cut(cursor, ":")
	if from, err := strconv.Atoi(length); err == nil && epoch == c.epoch && 0 <= from && from <= len(c.log) {
		return slices.Clone(c.log[from:]), false
	}
	return slices.Collect(maps.Keys(c.files)), true
}

func (c *catalog) wantLocked(name machine.Name) *record {
	r := cmp.Or(c.files[name], &record{})
	c.files[name], c.unlisted[name], r.wanted = r, true, true
	return r
}

// An inspection is a name to look at, and then what was found.
type inspection struct {
	name machine.Name
	record
}

func (c *catalog) refreshLocked(ctx context.Context) error {
	sightings, err := c.follower.Changes(ctx)
	if err != nil {
		return err
	}
	var listed, unlisted []inspection
	sighted := make(map[machine.Name]bool, len(sightings))
	for _, s := range sightings {
		sighted[s.Name] = true
		found := inspection{s.Name, record{listed: s.Listed, wanted: c.files[s.Name] != nil && c.files[s.Name].wanted}}
		switch {
		case s.Sum != "":
			found.Revision, found.size, found.mode = machine.Revision{Sum: s.Sum, Executable: machine.IsExecutable(s.Mode)}, s.Size, s.Mode
			c.noteLocked(found)
		case s.Listed:
			listed = append(listed, found)
		default:
			unlisted = append(unlisted, found)
		}
	}
	for name := range c.unlisted {
		if r := c.files[name]; r == nil || r.listed || sighted[name] {
			delete(c.unlisted, name)
		} else {
			unlisted = append(unlisted, inspection{name, *r})
		}
	}
	// The index has the listed ones under the disk's own spelling.
	for _, found := range slices.Concat(c.inspect(listed, false), c.inspect(unlisted, true)) {
		c.noteLocked(found)
	}
	if len(c.log) > len(c.files)+logSlack {
		c.epoch, c.log = rand.Text(), nil
	}
	return nil
}

func (c *catalog) noteLocked(found inspection) {
	old := cmp.Or(c.files[found.name], &record{})
	// For a wanted file, being listed is no news: the other side goes by its own rules.
	if old.Revision != found.Revision || old.unknown != found.unknown || old.listed != found.listed && found.Exists() && !found.wanted {
		c.log = append(c.log, found.name)
	}
	if !found.Exists() && !found.unknown {
		delete(c.files, found.name)
		return
	}
	if c.files[found.name] = new(found.record); found.wanted && !found.listed {
		c.unlisted[found.name] = true
	}
}

// inspect fills in how the names stand on the disk, several at a time.
func (c *catalog) inspect(all []inspection, exact bool) []inspection {
	const fewest = 256
	slices.SortFunc(all, func(a, b inspection) int { return cmp.Compare(a.name, b.name) })
	var workers sync.WaitGroup
	for share := range slices.Chunk(all, max(len(all)/runtime.GOMAXPROCS(0)+1, fewest)) {
		workers.Go(func() {
			w, rootErr := newWalker(c.root, exact)
			if rootErr == nil {
				defer w.close()
			}
			for i := range share {
				err := rootErr
				if err == nil {
					err = share[i].look(w)
				}
				if err != nil {
					share[i].record = record{listed: share[i].listed, wanted: share[i].wanted, unknown: !isAbsent(err)}
				}
			}
		})
	}
	workers.Wait()
	return all
}

var errNotFollowed = errors.New("it is ignored")

func (in *inspection) look(w *walker) error {
	base, err := w.enter(in.name, nil)
	if err != nil {
		return err
	}
	if !in.listed {
		stat, err := w.stat(base)
		now := stamp{stat.Ino, stat.Ctim.Nano()}
		switch {
		case err != nil:
			return err
		case !in.wanted && stat.Mode&unix.S_IFMT != unix.S_IFDIR:
			return errNotFollowed
		case now == in.stamp:
			return nil
		}
		// On a disk that counts in seconds, another change could leave the same stamp.
		if in.stamp = now; time.Since(time.Unix(0, now.changed)) < 2*time.Second {
			in.stamp = stamp{}
		}
	}
	found, err := w.read(base)
	in.Revision, in.size, in.mode, in.unknown = found.Revision, found.Size, found.Mode, false
	return err
}
