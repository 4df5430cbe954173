package transfer

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"agent-sidecar/envs"
	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/sandbox"
	"agent-sidecar/internal/thread"
)

// An Opener is the part of an Environment that a copy needs.
type Opener interface {
	ID() string
	OpenStream(ctx context.Context, kind envs.StreamKind, params any, profile sandbox.Profile) (envs.Stream, error)
}

// An End is the source or the destination of a copy.
type End struct {
	Machine Opener
	Path    machine.Path
	Profile sandbox.Profile
	// Trusted lets a source on another machine send links that lead out of the copy.
	Trusted bool
}

func (e End) String() string { return e.Machine.ID() + ":" + string(e.Path) }

// SplitName splits ID:PATH. A name is only a path if it has no colon, or a slash before it.
func SplitName(name string) (id, path string, named bool) {
	if id, path, named = strings.Cut(name, ":"); !named || id == "" || strings.Contains(id, "/") {
		return "", name, false
	}
	return id, path, true
}

// explain names the machine that err comes from.
func (e End) explain(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("on %s: %w", e.Machine.ID(), err)
}

// List returns all that is at the end's path, or only the chosen names and the folders above them.
// It follows links in the path itself, and none below it. A name that does not exist is left out.
func (e End) List(ctx context.Context, chosen ...Name) (listing Listing, err error) {
	err = resuming(ctx, func() (bool, error) {
		stream, err := e.Machine.OpenStream(ctx, ListStream, ListParams{Path: e.Path, Chosen: len(chosen) > 0}, e.Profile)
		if err != nil {
			return false, err
		}
		defer stream.Close()
		if len(chosen) > 0 {
			_ = WriteValue(stream, withFolders(chosen)) // the machine may answer without them, and its errors are read next
		}
		listing, err = ReadValue[Listing](stream)
		return false, e.explain(err)
	})
	return listing, err
}

// withFolders adds the folders between Top and each name, and puts them before their content.
func withFolders(names []Name) []Name {
	all := map[Name]bool{}
	for _, name := range names {
		for ; name != Top && !all[name]; name = name.Dir() {
			all[name] = true
		}
	}
	return slices.Sorted(maps.Keys(all))
}

// A Plan is a copy that has not begun. Its paths have no links in them.
type Plan struct {
	From, To End
	Entries  []Entry
	// Existing is what the destination had of those names.
	Existing map[Name]Entry
	// Hidden counts what the source's profile keeps out of the copy.
	Hidden int
	// Skipped are the devices, pipes and sockets in the source, and the links that it may not send.
	Skipped []Entry
	// NewDirs are the folders above To that the copy makes.
	NewDirs []machine.Path
	// Shelf, if set, is the id under which the destination keeps what is replaced. Settle must then follow Run.
	Shelf string
	// Watch, if set, has the destination's index follow the copy as it does a command.
	Watch *machine.Watch
}

// Prepare plans to give the file or folder at from the new name to, or to copy only the chosen names below it.
// A folder is merged into one that exists: files of the same name are replaced, and nothing is removed.
func Prepare(ctx context.Context, from, to End, chosen ...Name) (*Plan, error) {
	source, err := from.List(ctx, chosen...)
	if err != nil {
		return nil, err
	}
	return PrepareListed(ctx, from, source, to)
}

// PrepareListed is Prepare for a caller that has listed the source already.
func PrepareListed(ctx context.Context, from End, source Listing, to End) (*Plan, error) {
	if len(source.Entries) == 0 {
		return nil, fmt.Errorf("%s does not exist", from)
	}
	var skipped []Entry
	source.Entries, skipped = sift(source.Entries, from.Trusted || from.Machine.ID() == thread.LocalID || from.Machine.ID() == to.Machine.ID())
	if err := Check(source.Entries); err != nil {
		return nil, fmt.Errorf("cannot copy %s: %w", from, err)
	}
	names := make([]Name, len(source.Entries))
	for i, entry := range source.Entries {
		names[i] = entry.Name
	}
	existing, err := to.List(ctx, names...)
	if err != nil {
		return nil, err
	}
	from.Path, to.Path = source.Root, existing.Root
	if from.Machine.ID() == to.Machine.ID() && from.Path.Contains(to.Path) {
		return nil, fmt.Errorf("the destination %s is the source %s, or inside it", to, from)
	}
	plan := &Plan{From: from, To: to, Entries: source.Entries, Hidden: source.Hidden, Skipped: skipped}
	for dir := to.Path.Dir(); len(plan.NewDirs) < existing.MissingDirs && dir != "/"; dir = dir.Dir() {
		plan.NewDirs = append(plan.NewDirs, dir)
	}
	return plan, plan.replace(existing.Entries)
}

// sift takes out of a folder what cannot be copied. Only a trusted source may have a link that
// leads out, since through it the programs of another machine would read or write files of that one's choice.
func sift(entries []Entry, trusted bool) (kept, skipped []Entry) {
	kinds := make(map[Name]Kind, len(entries))
	for _, e := range entries {
		kinds[e.Name] = e.Kind
	}
	kept = slices.DeleteFunc(entries, func(e Entry) bool {
		skip := e.Name != Top && (e.Kind == Special || e.Kind == Link && !trusted && !staysInside(e, kinds))
		if skip {
			skipped = append(skipped, e)
		}
		return skip
	})
	return kept, skipped
}

// LeftOut names the Skipped entries of a kind, or returns nothing.
func (p *Plan) LeftOut(kind Kind) string {
	const shown = 10
	var names []string
	for _, e := range p.Skipped {
		if e.Kind == kind && kind == Link {
			names = append(names, fmt.Sprintf("%q (to %.200q)", e.Name, e.Target))
		} else if e.Kind == kind {
			names = append(names, fmt.Sprintf("%q", e.Name))
		}
	}
	if len(names) == 0 {
		return ""
	} else if more := len(names) - shown; more > 0 {
		names = append(names[:shown], fmt.Sprintf("and %d more", more))
	}
	why := map[Kind]string{Link: "links that lead out of the folder", Special: "devices, pipes or sockets"}[kind]
	return fmt.Sprintf("Left out, because they are %s: %s.\n", why, strings.Join(names, ", "))
}

// ErrOntoFolder is the cause when a file's destination is a folder.
var ErrOntoFolder = errors.New("the destination is the new name of the file")

// replace notes which of the destination's entries the copy overwrites.
func (p *Plan) replace(existing []Entry) error {
	p.Existing = make(map[Name]Entry, len(existing))
	for _, entry := range existing {
		p.Existing[entry.Name] = entry
	}
	for i, entry := range p.Entries {
		old, exists := p.Existing[entry.Name]
		switch {
		case exists && old.Kind == Folder && entry.Kind == File && entry.Name == Top:
			return fmt.Errorf("%s is a folder, and %w, such as %[1]s/%[3]s", p.To, ErrOntoFolder, p.From.Path.Base())
		case exists && (old.Kind == Special || (old.Kind == Folder) != (entry.Kind == Folder)):
			return fmt.Errorf("%s cannot replace %s:%s, which is %s", entry.Kind.describe(), p.To.Machine.ID(), entry.Name.In(p.To.Path), old.Kind.describe())
		}
		p.Entries[i].Replaces = old.Stamp
	}
	return nil
}

// Written returns the paths that the copy makes or replaces, each after its folder.
func (p *Plan) Written() (paths []machine.Path) {
	for _, entry := range p.Entries {
		if p.Existing[entry.Name].Kind != Folder {
			paths = append(paths, entry.Name.In(p.To.Path))
		}
	}
	return paths
}

// Summary says what the plan copies, as in "3 files and 1 link, 2.4 MB".
func (p *Plan) Summary() string {
	counts := map[Kind]int{}
	for _, entry := range p.Entries {
		counts[entry.Kind]++
	}
	what := Counted(counts[File], "file")
	if counts[Link] > 0 {
		what += " and " + Counted(counts[Link], "link")
	}
	return what + ", " + Bytes(Size(p.Entries))
}

// Counted writes a number of things, as in "2 files".
func Counted(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprintf("%d %s", n, noun)
}

// Bytes writes a size for a person.
func Bytes(size int64) string {
	if size < 1000 {
		return Counted(int(size), "byte")
	}
	value, units := float64(size)/1000, "kMGTPE"
	for ; value >= 999.95; units = units[1:] {
		value /= 1000
	}
	return fmt.Sprintf("%.1f %cB", value, units[0])
}
