package session

// This file lets the user browse and edit the files of any machine. None of it reaches the model or undo.

import (
	"context"
	"errors"
	"slices"
	"strings"

	"agent-sidecar/envs"
	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/patch"
	"agent-sidecar/internal/sandbox"
	"agent-sidecar/internal/thread"
	"agent-sidecar/session/settings"
)

const (
	// maxUserFile is the largest file that fits a message, as base64.
	maxUserFile = 32 << 20
	maxListed   = 10_000
)

// A UserPath is a path on a machine, reached with the user's rights: the thread's
// sandbox is for the model, but the limits that a machine's owner has set hold.
type UserPath struct {
	session *Session
	env     envs.Environment
	place   *envs.Place
	path    machine.Path
}

// Locate waits for a machine or, for "", the primary. name is a file URI, or a path from the thread's folder there.
func (s *Session) Locate(ctx context.Context, environmentID, name string) (*UserPath, error) {
	v := s.version()
	if environmentID == "" {
		environmentID, _ = v.PrimaryID()
	}
	selection, selected := settings.Find(v.Settings.Environments, environmentID)
	if !selected {
		setup, err := s.host.load() // it may have been added since the last turn
		if err != nil {
			return nil, refuse(err)
		}
		v.Setup = setup
		selection = v.Projects.Selection(v.Manager, v.Workspace, environmentID)
		selection.Config, _ = v.ConfigOf(environmentID)
		if environmentID == thread.LocalID {
			selection.Cwd = v.Workspace
		}
	}
	env, known := v.Manager.Environment(environmentID)
	if !known || !settings.HasRules(selection) {
		return nil, thread.Errorf(thread.NotFound, "there is no configured machine %q", environmentID)
	}
	var info machine.Info
	err := unlessSilent(ctx, env, func(ctx context.Context) (err error) {
		info, err = env.Info(ctx)
		return err
	})
	if err != nil {
		return nil, err
	}
	onDisk := func(disk envs.ExecutorFileSystem) envs.ExecutorFileSystem { return disk }
	place := *s.mirrored(v, v.Snapshot(onDisk), nil).Place(selection, info) // a mirror goes by the thread's rules, or hidden files would travel
	v.Settings.SandboxMode, v.Settings.Mode = sandbox.FullAccess, thread.DefaultMode
	place.Profile = v.Snapshot(onDisk).Place(selection, info).Profile

	path := place.Resolve(name)
	if strings.HasPrefix(name, "file:") {
		if path, err = machine.ParseURI(name); err != nil {
			return nil, refuse(err)
		}
	}
	return &UserPath{s, env, &place, path}, nil
}

func (u *UserPath) read(ctx context.Context, limit int64) (machine.File, error) {
	files, err := u.place.Files.Read(ctx, []machine.Path{u.path}, limit, u.place.Profile)
	if err != nil {
		return machine.File{}, err
	}
	switch file := files[0]; {
	case file.Err != nil:
		return file, refuse(file.Err)
	case limit > 0 && file.Kind == machine.Regular && file.Size > limit:
		return file, thread.Errorf(thread.BadRequest, "%s on %s is larger than the limit of 32 MiB", u.path, u.place.ID)
	default:
		return file, nil
	}
}

func (u *UserPath) describe(file machine.File) thread.FileInfo {
	return thread.FileInfo{EnvironmentID: u.place.ID, URI: u.path, Path: u.path.RelativeTo(u.place.Cwd), Kind: string(file.Kind), Size: file.Size}
}

// contentOf is nil for what is no file.
func contentOf(file machine.File) *machine.Content {
	if file.Kind != machine.Regular {
		return nil
	}
	return &machine.Content{Data: file.Data, Mode: file.Mode}
}

// Stat says what is there.
func (u *UserPath) Stat(ctx context.Context) (thread.FileInfo, error) {
	file, err := u.read(ctx, 0)
	return u.describe(file), err
}

// Load returns what is there and, for a file, its bytes and version.
func (u *UserPath) Load(ctx context.Context) (thread.LoadedFile, error) {
	file, err := u.read(ctx, maxUserFile)
	loaded := thread.LoadedFile{FileInfo: u.describe(file), Data: file.Data}
	loaded.Version = string(contentOf(file).Sum())
	return loaded, err
}

// List returns the files and folders in a folder.
func (u *UserPath) List(ctx context.Context) (thread.Folder, error) {
	limits := machine.WalkLimits{Depth: 1, Entries: maxListed, FollowLinks: true}
	entries, truncated, err := u.place.Files.Walk(ctx, u.path, limits, u.place.Profile)
	if err != nil {
		return thread.Folder{}, thread.Errorf(thread.NotFound, "cannot list %s on %s: %w", u.path, u.place.ID, err)
	}
	folder := thread.Folder{FileInfo: u.describe(machine.File{Kind: machine.Directory}), Truncated: truncated}
	for _, entry := range entries {
		folder.Entries = append(folder.Entries, thread.FolderEntry{Name: entry.Path.Base(), Kind: string(entry.Kind)})
	}
	return folder, nil
}

// Write replaces a file that still has the version which the user has seen or, for "", makes a new one.
func (u *UserPath) Write(ctx context.Context, data []byte, seen string) (thread.FileInfo, error) {
	if len(data) > maxUserFile {
		return thread.FileInfo{}, thread.Errorf(thread.BadRequest, "the text for %s is larger than the limit of 32 MiB", u.path)
	}
	file, err := u.read(ctx, maxUserFile)
	if err != nil {
		return thread.FileInfo{}, err
	}
	edit := patch.Edit{NewPath: file.Resolved, Before: contentOf(file), After: &machine.Content{Data: data}}
	switch {
	case file.Kind == machine.Regular:
		edit.OldPath = file.Resolved
	case file.Kind != machine.Missing:
		return thread.FileInfo{}, thread.Errorf(thread.BadRequest, "%s on %s is not a file", u.path, u.place.ID)
	}
	if err = machine.ErrConflict; edit.Before.Sum() == machine.Sum(seen) {
		err = u.save(ctx, edit)
	}
	if errors.Is(err, machine.ErrConflict) {
		return thread.FileInfo{}, thread.Errorf(thread.Conflicted, "%s on %s has changed since you read it", u.path, u.place.ID)
	} else if err != nil {
		return thread.FileInfo{}, err
	}
	written := u.describe(machine.File{Kind: machine.Regular, Size: int64(len(data))})
	written.Version = string(edit.After.Sum())
	return written, nil
}

// save changes a mirrored file here and sends it, or the user's change would come back as the agent's.
func (u *UserPath) save(ctx context.Context, edit patch.Edit) error {
	s, p := u.session, mirrorOf(u.place)
	if p == nil {
		return s.commitForUser(ctx, u.env, u.place.Profile, edit)
	}
	ends, err := p.ends()
	if err != nil {
		return err
	}
	edits, err := p.link.Redirect(ctx, ends, patch.Set{edit})
	if err != nil {
		return err
	} else if len(edits.Here) == 0 {
		return s.commitForUser(ctx, u.env, u.place.Profile, edit)
	}
	local, _ := s.version().Manager.Environment(thread.LocalID) // a mirror has no ends without it
	if err := s.commitForUser(ctx, local, sandbox.Unconfined(), edits.Here[0]); err != nil {
		return err
	}
	if err := p.link.Sync(ctx, ends, nil); err != nil {
		s.warn("The mirror on " + u.place.ID + " gets this change before it is next used: " + err.Error())
	}
	return nil
}

// commitForUser keeps every thread from taking the change for that of a running command.
func (s *Session) commitForUser(ctx context.Context, env envs.Environment, profile sandbox.Profile, edit patch.Edit) error {
	var watching []*watchedMachine
	for _, open := range s.host.Sessions() {
		watching = append(watching, open.checkpoints.all()...)
	}
	watching = slices.DeleteFunc(watching, func(m *watchedMachine) bool { return m.env.ID() != env.ID() || m.mayBeRunning() == nil })
	for _, m := range watching {
		m.saves.RLock()
		defer m.saves.RUnlock()
	}
	if err := env.Files().Commit(ctx, patch.Set{edit}.Changes(), profile); err != nil {
		return err
	}
	if len(watching) > 0 {
		env.Tree().Disown(ctx, edit.NewPath, edit.After.Data)
	}
	s.events.Publish(thread.FilesChanged{ThreadID: s.id, EnvironmentID: env.ID(), URIs: []machine.Path{edit.NewPath}})
	return nil
}
