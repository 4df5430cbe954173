package execserver

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/go-json-experiment/json"
	"go.lsp.dev/jsonrpc2"

	"agent-sidecar/envs/execproto"
	"agent-sidecar/envs/local/hostfs"
	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/rpc"
)

const (
	// maxFileWork is how many file requests of one connection run at once, each with a message's worth of memory.
	maxFileWork = 8
	// maxWholeFile is the largest file that fits into one message, in base64.
	maxWholeFile = rpc.MaxMessageSize/4*3 - 1024
)

// A disk is this machine's files, for all connections.
type disk struct {
	*hostfs.FS
	commits commitLog
}

// files serves fs/* on one connection.
type files struct {
	*disk
	peer     *rpc.Conn
	slots    chan struct{}
	standing *standingQuestions

	mu       sync.Mutex // guards the rest
	stopped  bool
	handles  map[string]*handle
	uploads  map[uploadKey][][]byte // in chunks, since a slice that grows is copied over and over
	uploaded int
	watches  map[int64]*hostfs.Watcher
	watching sync.WaitGroup
}

func fileCapabilities() []string {
	capabilities := []string{
		execproto.CanBatchMetadata, execproto.CanStreamWrites,
		execproto.CanWriteAtomically, execproto.CanBatchReads, execproto.CanCommit, execproto.CanRearrange,
	}
	if hostfs.CanWatch {
		capabilities = append(capabilities, execproto.CanWatchMissing)
	}
	return capabilities
}

// serveFiles routes fs/* for the connection, which calls stop when it is over.
func (c *connection) serveFiles(routes *rpc.Routes) (stop func()) {
	f := &files{
		disk: &c.server.disk, peer: c.peer, slots: make(chan struct{}, maxFileWork), standing: &c.standing,
		handles: map[string]*handle{}, uploads: map[uploadKey][][]byte{}, watches: map[int64]*hostfs.Watcher{},
	}
	route(f, routes, execproto.FileRead, readFile)
	route(f, routes, execproto.FileWrite, writeFile)
	route(f, routes, execproto.FileMkdir, makeDir)
	route(f, routes, execproto.FileMetadata, metadata)
	route(f, routes, execproto.FileMetadataBatch, metadataBatch)
	route(f, routes, execproto.FileCanonicalize, canonicalize)
	route(f, routes, execproto.FileReadDir, readDir)
	route(f, routes, execproto.FileWalk, walk)
	route(f, routes, execproto.FileRemove, remove)
	route(f, routes, execproto.FileCopy, copyTree)
	route(f, routes, execproto.FileWatchMissing, f.watchMissing)
	route(f, routes, execproto.FileReadBatch, f.readBatch)

	rpc.Handle(routes, execproto.FileOpen, f.open)
	rpc.Handle(routes, execproto.FileReadBlock, f.readBlock)
	rpc.Handle(routes, execproto.FileWriteBlock, f.writeBlock)
	rpc.Handle(routes, execproto.FileClose, f.close)

	rpc.Handle(routes, execproto.FileUpload, f.upload)
	rpc.Handle(routes, execproto.FileCommit, f.commit)
	rpc.Handle(routes, execproto.FileCommitOutcome, f.commitOutcome)
	rpc.Handle(routes, execproto.FileRearrange, f.rearrange)
	return f.stop
}

// stop lets the writes under way finish, so that an exit cuts none short.
func (f *files) stop() {
	f.mu.Lock()
	f.stopped = true
	for _, h := range f.handles {
		_ = h.file.Close()
	}
	for _, watcher := range f.watches {
		_ = watcher.Close()
	}
	f.mu.Unlock()
	f.watching.Wait()
	f.AwaitCommits()
}

type confined interface{ Confinement() execproto.Confined }

// route serves a method beside all others, under the sandbox that it was sent with.
func route[P confined, R any](f *files, routes *rpc.Routes, method rpc.Method[P, R], serve func(hostfs.Access, P) (R, error)) {
	rpc.HandleAsync(routes, method, func(_ context.Context, params P) (result R, err error) {
		f.slots <- struct{}{}
		defer func() { <-f.slots }()
		access, err := f.access(params.Confinement())
		if err == nil {
			result, err = serve(access, params)
		}
		return result, fileError(err)
	})
}

func (f *files) access(c execproto.Confined) (hostfs.Access, error) {
	profile, err := execproto.DecodeIntent(c.Sandbox)
	if err != nil {
		return hostfs.Access{}, badParams("%v", err)
	}
	return f.Access(profile, isSet(c.FollowSymlinks)), nil
}

// isSet reads a flag that is true unless it is given.
func isSet(flag *bool) bool { return flag == nil || *flag }

func fileError(err error) error {
	if _, coded := errors.AsType[*jsonrpc2.Error](err); coded || err == nil {
		return err
	}
	if errors.Is(err, hostfs.ErrNoPath) {
		return badParams("%v", err)
	}
	wire := execproto.NewFileError(err)
	data, _ := json.Marshal(wire.Data) // one string of ours
	return &jsonrpc2.Error{Code: wire.Code, Message: wire.Message, Data: data}
}

func checkBatch(size int) error {
	if size > execproto.MaxBatch {
		return badParams("a batch has at most %d paths, not %d", execproto.MaxBatch, size)
	}
	return nil
}

func readFile(access hostfs.Access, p execproto.PathParams) (result execproto.FileData, err error) {
	file, info, err := access.Open(p.Path)
	if err != nil {
		return result, err
	}
	defer file.Close()
	if info.Size() <= maxWholeFile {
		result.Data, err = io.ReadAll(io.LimitReader(file, maxWholeFile+1))
	}
	if max(info.Size(), int64(len(result.Data))) > maxWholeFile {
		return execproto.FileData{}, badRequest("%q is too large for one message of 64 MiB; use %s", p.Path, execproto.FileReadBlock)
	}
	return result, err
}

func writeFile(access hostfs.Access, p execproto.WriteFileParams) (execproto.Empty, error) {
	if p.Data == nil { // a misspelt member must not empty the file
		return execproto.Empty{}, badParams("dataBase64 is missing")
	}
	return execproto.Empty{}, access.WriteFile(p.Path, p.Data)
}

func makeDir(access hostfs.Access, p execproto.TreeParams) (execproto.Empty, error) {
	return execproto.Empty{}, access.Mkdir(p.Path, isSet(p.Recursive))
}

func metadata(access hostfs.Access, p execproto.PathParams) (execproto.Metadata, error) {
	status, err := access.Stat(p.Path)
	if err != nil {
		return execproto.Metadata{}, err
	}
	return execproto.Metadata{
		IsDirectory: status.IsDir(), IsFile: status.Mode().IsRegular(), IsSymlink: status.Link,
		Size: status.Size(), ModifiedAtMs: status.ModTime().UnixMilli(),
	}, nil
}

func metadataBatch(access hostfs.Access, p execproto.PathsParams) (batch execproto.MetadataResults, err error) {
	if err := checkBatch(len(p.Paths)); err != nil {
		return batch, err
	}
	for _, path := range p.Paths {
		found, err := metadata(access, execproto.PathParams{Path: path})
		result := execproto.MetadataResult{Err: execproto.NewFileError(err)}
		if err == nil {
			result.Ok = &found
		}
		batch.Results = append(batch.Results, result)
	}
	return batch, nil
}

func canonicalize(access hostfs.Access, p execproto.PathParams) (execproto.CanonicalPath, error) {
	status, err := access.Stat(p.Path)
	return execproto.CanonicalPath{Path: status.Resolved}, err
}

func readDir(access hostfs.Access, p execproto.PathParams) (result execproto.DirEntries, err error) {
	entries, err := access.ReadDir(p.Path)
	for _, entry := range entries {
		result.Entries = append(result.Entries, execproto.DirEntry{
			FileName:    strings.ToValidUTF8(entry.Path.Base(), "\ufffd"), // fs/walk has the true bytes
			IsDirectory: entry.Kind == machine.Directory, IsFile: entry.Kind == machine.Regular,
		})
	}
	return result, err
}

func walk(access hostfs.Access, p execproto.WalkParams) (result execproto.WalkResult, err error) {
	o := p.Options
	if o.MaxDepth < 0 || o.MaxDepth > execproto.MaxWalkDepth || o.MaxDirectories < 1 || o.MaxDirectories > execproto.MaxWalkFolders ||
		o.MaxEntries < 1 || o.MaxEntries > execproto.MaxWalkEntries {
		return result, badRequest("a walk has a depth of 0 to %d, 1 to %d directories and 1 to %d entries",
			execproto.MaxWalkDepth, execproto.MaxWalkFolders, execproto.MaxWalkEntries)
	}
	listing, err := access.Walk(p.Path, machine.WalkLimits{
		Depth: o.MaxDepth + 1, Folders: o.MaxDirectories, Entries: o.MaxEntries, SkipHidden: o.PruneHidden, FollowLinks: o.FollowLinks,
	})
	result.Truncated = listing.Truncated
	for _, entry := range listing.Entries {
		result.Entries = append(result.Entries, execproto.WalkEntry(entry))
	}
	for _, path := range slices.Sorted(maps.Keys(listing.Unreadable)) {
		result.Errors = append(result.Errors, execproto.WalkError{Path: path, Message: execproto.NewFileError(listing.Unreadable[path]).Message})
	}
	return result, err
}

func remove(access hostfs.Access, p execproto.TreeParams) (execproto.Empty, error) {
	err := access.Remove(p.Path, isSet(p.Recursive))
	if errors.Is(err, fs.ErrNotExist) && isSet(p.Force) {
		err = nil
	}
	return execproto.Empty{}, err
}

func copyTree(access hostfs.Access, p execproto.CopyParams) (execproto.Empty, error) {
	return execproto.Empty{}, access.Copy(p.Source, p.Destination, p.Recursive)
}

func (f *files) readBatch(access hostfs.Access, p execproto.ReadBatchParams) (batch execproto.ReadBatch, err error) {
	if err := checkBatch(len(p.Reads)); err != nil {
		return batch, err
	}
	if slices.ContainsFunc(p.Reads, func(read execproto.Read) bool { return read.Offset < 0 }) {
		return batch, badParams("an offset cannot be negative")
	}
	batch.Files = readEach(access, p)
	if p.Standing {
		f.standing.keep(p, withoutFolderSizes(batch.Files), func() any {
			access, _ := f.access(p.Confined) // it has worked before; this resolves the profile's links anew
			return withoutFolderSizes(readEach(access, p))
		})
	}
	batch.Repairs = f.Repairs()
	return batch, nil
}

// withoutFolderSizes drops what changes, on some disks, with every file that a folder gains.
func withoutFolderSizes(files []execproto.File) []execproto.File {
	files = slices.Clone(files)
	for i := range files {
		if files[i].Kind == machine.Directory {
			files[i].Size = 0
		}
	}
	return files
}

func readEach(access hostfs.Access, p execproto.ReadBatchParams) (files []execproto.File) {
	room := int64(execproto.MaxPayload)
	for _, read := range p.Reads {
		wanted := max(p.Limit, read.Offset) - read.Offset
		found := access.Read(read.Path, read.Offset, min(wanted, room))
		file := execproto.File{
			Kind: found.Kind, Mode: found.Mode, Size: found.Size, Data: found.Data, MissingDirs: found.MissingDirs, HardLinked: found.HardLinked,
			Fresh: found.Fresh, Guarded: found.Guarded,
			More: found.Kind == machine.Regular && found.Err == nil && room < min(wanted, found.Size-read.Offset),
			Err:  execproto.NewFileError(found.Err),
		}
		if found.Resolved != read.Path {
			file.Resolved = found.Resolved
		}
		if found.Link != nil {
			file.LinkAt, file.LinkTarget = found.Link.At, []byte(found.Link.Target)
		}
		files, room = append(files, file), room-int64(len(file.Data))
	}
	return files
}
