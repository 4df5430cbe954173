package session

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"agent-sidecar/envs"
	"agent-sidecar/envs/transfer"
	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/sandbox"
	"agent-sidecar/internal/thread"
	"agent-sidecar/session/feed"
	"agent-sidecar/session/guidance"
	"agent-sidecar/session/history"
	"agent-sidecar/session/mirror"
	"agent-sidecar/session/model"
	"agent-sidecar/session/settings"
	"agent-sidecar/session/tool"
)

// mirrors is what a Session keeps about its mirrors.
type mirrors struct {
	mu    sync.Mutex // guards the rest
	links map[string]*mirrorLink
	news  []string // for the model
}

// A mirrorLink is one pair of folders, for the life of the Session.
type mirrorLink struct {
	*mirror.Mirror
	pulling sync.Mutex // is held while changes come back

	mu      sync.Mutex
	arrived arrivals // guarded by mu
}

func (ms *mirrors) link(stateDir, key string) *mirrorLink {
	ms.mu.Lock()
	defer ms.mu.Unlock()
	if ms.links == nil {
		ms.links = map[string]*mirrorLink{}
	}
	if ms.links[key] == nil {
		ms.links[key] = &mirrorLink{Mirror: mirror.New(stateDir, key)}
	}
	return ms.links[key]
}

func (ms *mirrors) all() []*mirrorLink {
	ms.mu.Lock()
	defer ms.mu.Unlock()
	return slices.Collect(maps.Values(ms.links))
}

func (ms *mirrors) tellModel(news string) {
	ms.mu.Lock()
	defer ms.mu.Unlock()
	if !slices.Contains(ms.news, news) {
		ms.news = append(ms.news, news)
	}
}

func (ms *mirrors) untold() (news []string) {
	ms.mu.Lock()
	defer ms.mu.Unlock()
	news, ms.news = ms.news, nil
	return news
}

// A mirroredPlace is the Files of a Place that is a mirror, under the rules of one snapshot.
// Whatever reads through it sees the local changes.
type mirroredPlace struct {
	session *Session
	turn    *turnContext // nil outside a turn
	files   envs.Reader
	link    *mirrorLink
	ends    func() (*mirror.Ends, error)
}

// mirrorOf returns nil for a place that is no mirror.
func mirrorOf(place *envs.Place) *mirroredPlace {
	p, _ := place.Files.(*mirroredPlace)
	return p
}

// mirrored has the mirrors among v's machines kept up to date for whoever uses them through environments.
func (s *Session) mirrored(v settings.Version, environments *settings.TurnEnvironmentSnapshot, t *turnContext) *settings.TurnEnvironmentSnapshot {
	environments.Mirror = func(selection thread.Selection, there *envs.Place) envs.Reader {
		p := &mirroredPlace{session: s, turn: t, files: there.Files}
		top, topThere := mirrorTops(v, there)
		var subfolder machine.Name
		if there.Cwd != topThere {
			subfolder = machine.Name(there.Cwd.RelativeTo(topThere))
		}
		there = placeAbove(there, topThere)
		p.link = s.mirrors.link(s.host.dirs.State, mirror.Key(top, there))
		p.ends = sync.OnceValues(func() (*mirror.Ends, error) {
			ends, err := p.findEnds(v, environments, selection, top, there)
			if err != nil {
				return nil, fmt.Errorf("%s on %s cannot be a mirror: %w", there.Cwd, there.ID, err)
			}
			ends.Subfolder = subfolder
			return ends, nil
		})
		return p
	}
	return environments
}

// mirrorSource returns the local folder that mirrors follow, with its rules, whether or not local is selected.
func mirrorSource(v settings.Version) thread.Selection {
	source, selected := settings.Find(v.Settings.Environments, thread.LocalID)
	if !selected {
		source = thread.Selection{EnvironmentID: thread.LocalID, Cwd: v.Workspace}
		source.Config, _ = v.ConfigOf(thread.LocalID)
	}
	return source
}

// mirrorTops returns the two folders to keep equal. For a thread in a subfolder of a project they are the
// project's, since a build needs the files above too, and the project's threads must share one mirror.
func mirrorTops(v settings.Version, there *envs.Place) (here, remote machine.Path) {
	here = sandbox.FollowLinks(mirrorSource(v).Cwd)
	if i := v.Projects.Index(here); i >= 0 {
		project := v.Projects[i]
		top := sandbox.FollowLinks(project.Path)
		listed, _ := settings.Find(project.Selections, there.ID)
		if folder := there.Resolve(listed.Folder()); listed.Mirror && here != top && folder.Resolve(here.RelativeTo(top)) == there.Cwd {
			return top, folder
		}
	}
	return here, there.Cwd
}

// placeAbove returns a place with the same rules, whose cwd is dir. It hides what either cwd would.
func placeAbove(place *envs.Place, dir machine.Path) *envs.Place {
	if place.ID == thread.LocalID && sandbox.FollowLinks(place.Cwd) == dir {
		return place // the user knows it by this name
	}
	above := *place
	above.Cwd, above.Config.WorkspaceRoots = dir, place.Roots()
	return &above
}

func (p *mirroredPlace) findEnds(v settings.Version, environments *settings.TurnEnvironmentSnapshot, selection thread.Selection, top machine.Path, there *envs.Place) (*mirror.Ends, error) {
	s := p.session
	local, known := v.Manager.Environment(thread.LocalID)
	if !known {
		return nil, errors.New("environments.toml leaves out local, which has the folder to follow")
	}
	here, ready := environments.ReadyPlace(s.ctx, mirrorSource(v))
	source, isSource := local.Mirrors().(envs.MirrorSource)
	if !ready || !isSource {
		return nil, errors.New("local has not been configured by its owner")
	}
	if err := mirror.CheckOwner(selection.Config.SandboxMode, selection.Config.WorkspaceRoots, there.Cwd); err != nil {
		return nil, err
	}
	return &mirror.Ends{
		Local: here, Here: placeAbove(here, top), There: there, Source: source, Disk: local.Files(), Remote: environments.Environment(there.ID),
		Tell: s.tellOfMirror, Diverged: p.link.expect,
		Show: func(files int, bytes int64) mirror.Progress {
			return &pushProgress{turn: p.turn, place: there, files: files, bytes: bytes, due: time.Now().Add(progressInterval)}
		},
	}, nil
}

// hashAhead has the local files hashed for a mirror while its machine is still connecting.
func (t *turnContext) hashAhead(local envs.Environment, here *envs.Place) {
	source, isSource := local.Mirrors().(envs.MirrorSource)
	if isSource && slices.ContainsFunc(t.Settings.Environments, func(selection thread.Selection) bool { return selection.Mirror }) {
		t.session.workers.Go(func() { source.Hash(t.session.ctx, here.Cwd) })
	}
}

// tellOfMirror repeats itself, since a second conflict in the same file is news too.
func (s *Session) tellOfMirror(news string) {
	s.host.log.Warn(news, "thread", s.id)
	s.events.Publish(thread.Warning{ThreadID: s.id, Message: news})
	s.mirrors.tellModel(news)
}

func (p *mirroredPlace) Read(ctx context.Context, paths []machine.Path, limit int64, profile sandbox.Profile) (files []machine.File, err error) {
	err = p.upToDate(ctx, func() (err error) {
		files, err = p.files.Read(ctx, paths, limit, profile)
		return err
	})
	return files, err
}

func (p *mirroredPlace) Walk(ctx context.Context, dir machine.Path, limits machine.WalkLimits, profile sandbox.Profile) (entries []machine.Entry, truncated bool, err error) {
	err = p.upToDate(ctx, func() (err error) {
		entries, truncated, err = p.files.Walk(ctx, dir, limits, profile)
		return err
	})
	return entries, truncated, err
}

func (p *mirroredPlace) upToDate(ctx context.Context, read func() error) error {
	ends, err := p.ends()
	if err != nil {
		return err
	}
	return p.link.Read(ctx, ends, read)
}

// prepareMirror readies a place for a call, if it is a mirror. Only here is the user asked about taking over its folder.
func (t *turnContext) prepareMirror(ctx context.Context, place *envs.Place) error {
	p := mirrorOf(place)
	if p == nil {
		return nil
	}
	ends, err := p.ends()
	if err != nil {
		return err
	}
	err = p.link.Prepare(ctx, ends, func(q *mirror.Question) error {
		if err := t.askForMirror(ctx, place, "Mirror this folder to "+place.ID, q); err != nil {
			return fmt.Errorf("%w %s", err, q.Remedy)
		}
		return nil
	})
	if err != nil {
		return fmt.Errorf("nothing was done: %w", mirror.Behind(ends, err))
	}
	return nil
}

// settleLosses asks about the files that a mirror is known to have lost, so that no call works on a folder with holes.
func (t *turnContext) settleLosses(ctx context.Context, place *envs.Place) {
	if p := mirrorOf(place); p != nil && p.link.HasLosses() {
		p.link.expect()
		t.bringBack(ctx)
	}
}

// askForMirror puts a question about the files of a place to the user, under an item with that title.
func (t *turnContext) askForMirror(ctx context.Context, place *envs.Place, title string, q *mirror.Question) error {
	item := t.show(mirrorItem(place, title))
	err := t.session.orchestrator.AskForMirror(ctx, &t.Turn, item.ID(), place, q.Title, q.Reason)
	finishItem(item, err)
	return err
}

func mirrorItem(place *envs.Place, title string) thread.Item {
	return thread.Item{Type: thread.ToolUse, EnvironmentID: place.ID, Tool: &thread.ToolCall{Name: "mirror", Title: title, Arguments: "{}"}}
}

func finishItem(item *feed.Item, err error) {
	item.Finish(func(it *thread.Item) {
		if err != nil {
			status, result := failure(tool.Result{}, err)
			it.Status, it.Error = status, result.Text
		}
	})
}

// syncMirrors takes what the user has undone or redone to the thread's mirrors.
// One that cannot be reached gets it before its next use.
func (s *Session) syncMirrors(ctx context.Context) {
	v := s.version()
	environments := s.mirrored(v, v.Snapshot(s.withBuffers), nil)
	for _, selection := range v.Settings.Environments {
		if !selection.Mirror || !settings.HasRules(selection) {
			continue
		}
		if err := syncMirror(ctx, environments, selection); err != nil {
			s.warn(fmt.Sprintf("The mirror on %s gets this change before it is next used: %v", selection.EnvironmentID, err))
		}
	}
}

func syncMirror(ctx context.Context, environments *settings.TurnEnvironmentSnapshot, selection thread.Selection) error {
	env := environments.Environment(selection.EnvironmentID)
	info, err := env.Info(ctx)
	if err != nil {
		return err
	}
	p := mirrorOf(environments.Place(selection, info))
	ends, err := p.ends()
	if err != nil {
		return err
	}
	ctx, cancel := envs.UntilStall(ctx, env, checkpointWait, checkpointSlack)
	defer cancel()
	return p.link.Sync(ctx, ends, func(q *mirror.Question) error {
		if q.Deletes { // it is the user who has just emptied the folder
			return nil
		}
		return q
	})
}

// mirrorNews first brings back what commands have changed in the background.
func (t *turnContext) mirrorNews(ctx context.Context) []*model.Entry {
	t.bringBack(ctx)
	news := t.session.mirrors.untold()
	if len(news) == 0 {
		return nil
	}
	return []*model.Entry{{Kind: model.Context, Text: history.Element("mirror", strings.Join(news, "\n"))}}
}

// asLocal returns a mirror's documents under the paths that they have in the local folder.
func asLocal(documents []guidance.Document, folder machine.Path, t *turnContext) []guidance.Document {
	documents = slices.Clone(documents)
	for i, document := range documents {
		documents[i].Path = mirrorSource(t.Version).Cwd.Resolve(document.Path.RelativeTo(folder))
	}
	return documents
}

// describeMirror tells the model that a selection has the local project.
func (t *turnContext) describeMirror(selection thread.Selection) string {
	if !selection.Mirror {
		return ""
	}
	return history.Field("mirror", fmt.Sprintf("Its cwd and %s on local are the same project, and are kept equal for you: edit on either, "+
		"run on either, and never copy sources between them. Ignored files such as build output, secrets and .git stay on their own machine.",
		mirrorSource(t.Version).Cwd))
}

// progressInterval is how long a push takes before it is worth an item, and then between its updates.
const progressInterval = 500 * time.Millisecond

// pushProgress is the mirror.Progress that a turn shows.
type pushProgress struct {
	turn        *turnContext
	place       *envs.Place
	files       int
	bytes, sent int64
	due         time.Time
	item        *feed.Item
}

func (p *pushProgress) Sent(bytes int64) {
	if p.sent += bytes; time.Now().Before(p.due) || p.turn == nil || p.turn.Ctx.Err() != nil {
		return
	}
	p.due = time.Now().Add(progressInterval)
	shown := mirrorItem(p.place, fmt.Sprintf("%s: %d%%", p.title(), min(100*p.sent/cmp.Or(p.bytes, 1), 100)))
	if p.item == nil {
		p.item = p.turn.show(shown)
	} else {
		p.item.Update(func(it *thread.Item) { it.Tool = shown.Tool })
	}
}

func (p *pushProgress) title() string {
	return fmt.Sprintf("Mirror %s (%s) to %s", transfer.Counted(p.files, "file"), transfer.Bytes(p.bytes), p.place.ID)
}

// End takes it for no failure if the turn is over first, since a push need not be waited for until the mirror is used.
func (p *pushProgress) End(err error) {
	if p.item == nil {
		return
	}
	title := p.title()
	if err != nil && p.turn.Ctx.Err() != nil {
		title, err = title+": put off until it is next used", nil
	}
	p.item.Update(func(it *thread.Item) { it.Tool = mirrorItem(p.place, title).Tool })
	finishItem(p.item, err)
}
