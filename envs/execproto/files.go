package execproto

import (
	"io/fs"

	"github.com/go-json-experiment/json/jsontext"

	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/rpc"
)

// Requests about files.
const (
	FileRead          rpc.Method[PathParams, FileData]         = "fs/readFile"
	FileWrite         rpc.Method[WriteFileParams, Empty]       = "fs/writeFile"
	FileMkdir         rpc.Method[TreeParams, Empty]            = "fs/createDirectory"
	FileMetadata      rpc.Method[PathParams, Metadata]         = "fs/getMetadata"
	FileMetadataBatch rpc.Method[PathsParams, MetadataResults] = "fs/getMetadataBatch"
	FileCanonicalize  rpc.Method[PathParams, CanonicalPath]    = "fs/canonicalize"
	FileReadDir       rpc.Method[PathParams, DirEntries]       = "fs/readDirectory"
	FileWalk          rpc.Method[WalkParams, WalkResult]       = "fs/walk"
	FileRemove        rpc.Method[TreeParams, Empty]            = "fs/remove"
	FileCopy          rpc.Method[CopyParams, Empty]            = "fs/copy"
	FileOpen          rpc.Method[OpenParams, Handle]           = "fs/open"
	FileReadBlock     rpc.Method[ReadBlockParams, Block]       = "fs/readBlock"
	FileWriteBlock    rpc.Method[WriteBlockParams, Empty]      = "fs/writeBlock"
	FileClose         rpc.Method[Handle, Empty]                = "fs/close"
	FileWatchMissing  rpc.Method[WatchParams, Watching]        = "fs/watchMissing"
)

// Requests about files that are ours.
const (
	FileReadBatch     rpc.Method[ReadBatchParams, ReadBatch]  = "fs/readBatch"
	FileUpload        rpc.Method[UploadParams, Empty]         = "fs/upload"
	FileCommit        rpc.Method[CommitParams, Outcome]       = "fs/commit"
	FileCommitOutcome rpc.Method[CommitRef, Outcome]          = "fs/commitOutcome"
	FileRearrange     rpc.Method[RearrangeParams, Rearranged] = "fs/rearrange"
)

// FileMissingChanged is the one notification that ends a watch.
const FileMissingChanged = "fs/missingChanged"

// The capabilities of the file system. The first three are Codex's.
const (
	CanBatchMetadata = "fsMetadataBatch"
	CanStreamWrites  = "fileWriteStreaming"
	CanWatchMissing  = "fsWatchMissing"

	CanWriteAtomically = "fsAtomicWrite" // FileWrite is a commit of one file
	CanBatchReads      = "fsReadBatch"
	CanCommit          = "fsCommit" // with FileUpload and FileCommitOutcome
	CanRearrange       = "fsRearrange"
)

// Limits of the file methods.
const (
	MaxBatch       = 1024    // paths in one request
	MaxBlock       = 1 << 20 // bytes in one block of a handle
	MaxWalkDepth   = 64
	MaxWalkFolders = 10_000
	MaxWalkEntries = 50_000
	// MaxPayload is how much file data one message of ours carries, before base64.
	MaxPayload = 32 << 20
	// MaxUploads is how much data may wait for commits on one connection.
	MaxUploads = 256 << 20
)

// Confined is the part of a request that says what it may touch.
type Confined struct {
	Sandbox jsontext.Value `json:"sandbox,omitzero"`
	// FollowSymlinks is true if absent. False refuses a link in any part of a path.
	FollowSymlinks *bool `json:"followSymlinks,omitzero"`
}

// Confinement returns c, for the params that embed it.
func (c Confined) Confinement() Confined { return c }

// PathParams name one path.
type PathParams struct {
	Path machine.Path `json:"path"`
	Confined
}

// PathsParams name up to MaxBatch paths.
type PathsParams struct {
	Paths []machine.Path `json:"paths"`
	Confined
}

// FileData is a whole file.
type FileData struct {
	Data []byte `json:"dataBase64"`
}

// WriteFileParams replace a whole file.
type WriteFileParams struct {
	PathParams
	FileData
}

// TreeParams make or remove a path. Both flags are true if absent.
type TreeParams struct {
	PathParams
	Recursive *bool `json:"recursive,omitzero"`
	Force     *bool `json:"force,omitzero"` // removing what is not there is no error
}

// Metadata describes what a path leads to.
type Metadata struct {
	IsDirectory  bool  `json:"isDirectory"`
	IsFile       bool  `json:"isFile"`
	IsSymlink    bool  `json:"isSymlink"`
	Size         int64 `json:"size"`
	CreatedAtMs  int64 `json:"createdAtMs"` // zero if unknown
	ModifiedAtMs int64 `json:"modifiedAtMs"`
}

// MetadataResults has one result for each path.
type MetadataResults struct {
	Results []MetadataResult `json:"results"`
}

// A MetadataResult has one of its members.
type MetadataResult struct {
	Ok  *Metadata  `json:"Ok,omitzero"`
	Err *FileError `json:"Err,omitzero"`
}

// CanonicalPath has no link in it.
type CanonicalPath struct {
	Path machine.Path `json:"path"`
}

// DirEntries lists a folder.
type DirEntries struct {
	Entries []DirEntry `json:"entries"`
}

// A DirEntry is a name, and what it leads to.
type DirEntry struct {
	FileName    string `json:"fileName"`
	IsDirectory bool   `json:"isDirectory"`
	IsFile      bool   `json:"isFile"`
}

// WalkParams ask for what lies below a folder.
type WalkParams struct {
	PathParams
	Options WalkOptions `json:"options"`
}

// WalkOptions bound a walk.
type WalkOptions struct {
	MaxDepth       int  `json:"maxDepth"` // 0 lists the folder itself and no deeper
	MaxDirectories int  `json:"maxDirectories"`
	MaxEntries     int  `json:"maxEntries"`
	FollowLinks    bool `json:"followDirectorySymlinks"`
	PruneHidden    bool `json:"pruneHiddenDirectories"`
}

// WalkResult is what a walk found.
type WalkResult struct {
	Entries   []WalkEntry `json:"entries"`
	Errors    []WalkError `json:"errors"`
	Truncated bool        `json:"truncated"`
}

// A WalkEntry is a machine.Entry.
type WalkEntry struct {
	Path machine.Path `json:"path"`
	Kind machine.Kind `json:"kind"`
}

// A WalkError is a folder that could not be entered.
type WalkError struct {
	Path    machine.Path `json:"path"`
	Message string       `json:"message"`
}

// A Route is where a file is, and where it should be.
type Route struct {
	Source      machine.Path `json:"sourcePath"`
	Destination machine.Path `json:"destinationPath"`
	Confined
}

// CopyParams copy a file, a link or, if recursive, a folder.
type CopyParams struct {
	Route
	Recursive bool `json:"recursive"`
}

// A Handle is an open file of one connection, under a name that the client chose.
type Handle struct {
	ID string `json:"handleId"`
}

// ReplaceMode opens a file for writing, and empties it at once.
const ReplaceMode = "replace"

// OpenParams open a file, for reading unless Mode is ReplaceMode.
type OpenParams struct {
	Handle
	PathParams
	Mode string `json:"mode,omitzero"`
}

// ReadBlockParams ask for up to MaxBlock bytes.
type ReadBlockParams struct {
	Handle
	Offset int64 `json:"offset"`
	Length int   `json:"len"`
}

// A Block is part of a file. EOF says that it is shorter than was asked.
type Block struct {
	Chunk []byte `json:"chunk"`
	EOF   bool   `json:"eof"`
}

// WriteBlockParams write up to MaxBlock bytes.
type WriteBlockParams struct {
	Handle
	Offset int64  `json:"offset"`
	Chunk  []byte `json:"chunk"`
}

// A Watch is named by the client.
type Watch struct {
	ID int64 `json:"watchId"`
}

// WatchParams ask to hear when a Missing path appears, or Present goes.
type WatchParams struct {
	Watch
	Missing []machine.Path `json:"missing"`
	Present machine.Path   `json:"present,omitzero"`
	Confined
}

// Watching is false if things are not as the client thought, or cannot be watched.
type Watching struct {
	Watching bool `json:"watching"`
}

// ReadBatchParams ask for the first Limit bytes of up to MaxBatch files.
type ReadBatchParams struct {
	Reads    []Read `json:"reads"`
	Limit    int64  `json:"limit"`
	Standing bool   `json:"standing,omitzero"` // asks for SessionOutdated
	Confined
}

// A Read leaves out the Offset bytes that the client has already.
type Read struct {
	Path   machine.Path `json:"path"`
	Offset int64        `json:"offset,omitzero"`
}

// A ReadBatch has one File for each Read, and at most MaxPayload bytes of data in all.
type ReadBatch struct {
	Files   []File   `json:"files"`
	Repairs []string `json:"repairs,omitempty"`
}

// A File is a machine.File.
type File struct {
	Resolved    machine.Path `json:"resolved,omitzero"` // absent if it is the path itself
	Kind        machine.Kind `json:"kind,omitzero"`
	LinkAt      machine.Path `json:"linkAt,omitzero"`
	LinkTarget  []byte       `json:"linkTarget,omitempty"`
	Mode        fs.FileMode  `json:"mode,omitzero"`
	Size        int64        `json:"size,omitzero"`
	Data        []byte       `json:"dataBase64,omitempty"`
	More        bool         `json:"more,omitzero"` // the message was full
	MissingDirs int          `json:"missingDirs,omitzero"`
	HardLinked  bool         `json:"hardLinked,omitzero"`
	Fresh       bool         `json:"fresh,omitzero"`
	Guarded     bool         `json:"guarded,omitzero"`
	Err         *FileError   `json:"error,omitzero"`
}

// A CommitRef names a commit, with an id that the client made up at random.
type CommitRef struct {
	ID string `json:"commitId"`
}

// UploadParams add to the new content of one change, for a commit too large for one message.
type UploadParams struct {
	CommitRef
	Change int    `json:"change"` // its index
	Chunk  []byte `json:"chunk"`
}

// CommitParams ask for all the changes or none.
type CommitParams struct {
	CommitRef
	Changes []Change `json:"changes"`
	Confined
}

// A Change is a machine.Change.
type Change struct {
	Path   machine.Path `json:"path"`
	Before machine.Sum  `json:"before,omitzero"`
	After  *Content     `json:"after,omitzero"`
	From   machine.Path `json:"from,omitzero"`
	Prune  int          `json:"prune,omitzero"`
}

// Content is a machine.Content. Its Data follows the bytes that were Uploaded.
type Content struct {
	Uploaded int         `json:"uploaded,omitzero"`
	Data     []byte      `json:"dataBase64"`
	Link     bool        `json:"link,omitzero"`
	Mode     fs.FileMode `json:"mode,omitzero"`
}

// An Outcome is how a commit ended.
type Outcome struct {
	// Unseen means that this executor has not had the commit, and would now refuse it.
	Unseen  bool       `json:"unseen,omitzero"`
	Err     *FileError `json:"error,omitzero"`
	Repairs []string   `json:"repairs,omitempty"`
}

// RearrangeParams ask for changes that touch no file's content, in order.
type RearrangeParams struct {
	Changes []machine.LayoutChange `json:"changes"`
	Confined
}

// Rearranged has the outcome of each change, which is null if it was made.
type Rearranged struct {
	Errors []*FileError `json:"errors"`
}
