package trust

import (
	"context"
	"maps"
	"slices"
	"sync"

	"agent-sidecar/internal/machine"
	"agent-sidecar/session/mcp"
	"agent-sidecar/session/policy"
)

// A Site is where a thread works on one machine.
type Site struct {
	Machine policy.Machine
	Folder  string // as the selection spells it
}

// A Standing is what the user has said about a Folder.
type Standing int

// Changed means that the user has trusted other content there.
const (
	Untrusted Standing = iota
	Changed
	Trusted
)

// Repositories holds what one turn has found of its repositories, and what the user has said about
// that. Each Site is read once, so its hooks are frozen from then on. It is safe for concurrent use.
type Repositories struct {
	store Store
	// Asking is held through a question, so that calls which run side by side share it.
	Asking sync.Mutex

	mu       sync.Mutex       // guards the rest
	answers  map[place]answer // given in this thread. They come before the store
	folders  map[Site][]*Folder
	servers  map[Site][]mcp.Spec
	readings map[Site]*sync.Mutex
}

type answer struct {
	digest  string
	trusted bool
	stored  bool // so it lapses once the store has been read again
}

// Next returns the Repositories of the next turn. The servers run on until that has read its sites.
func (r *Repositories) Next(store Store) *Repositories {
	next := &Repositories{store: store, answers: map[place]answer{}, folders: map[Site][]*Folder{}, servers: map[Site][]mcp.Spec{}, readings: map[Site]*sync.Mutex{}}
	if r != nil {
		r.mu.Lock()
		defer r.mu.Unlock()
		maps.Copy(next.answers, r.answers)
		maps.DeleteFunc(next.answers, func(_ place, a answer) bool { return a.stored })
		maps.Copy(next.servers, r.servers)
	}
	return next
}

// Matters reports whether the user has trusted anything at or above a folder or, for "", anywhere
// on the machine. If not, nothing there can run, and no call has to wait for it to be read.
func (r *Repositories) Matters(on policy.Machine, dir machine.Path) bool {
	covers := func(at place) bool { return at.Machine == on && (dir == "" || at.Dir.Contains(dir)) }
	for at, digest := range r.store.digests {
		if digest != "" && covers(at) {
			return true
		}
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.ContainsFunc(slices.Collect(maps.Keys(r.answers)), covers)
}

// Folders returns those of a site. It calls read unless that has succeeded before.
func (r *Repositories) Folders(ctx context.Context, site Site, read func(context.Context) ([]*Folder, error)) ([]*Folder, error) {
	r.mu.Lock()
	if r.readings[site] == nil {
		r.readings[site] = &sync.Mutex{}
	}
	reading := r.readings[site]
	r.mu.Unlock()

	reading.Lock()
	defer reading.Unlock()
	r.mu.Lock()
	folders, known := r.folders[site]
	r.mu.Unlock()
	if known {
		return folders, nil
	}
	folders, err := read(ctx)
	if err == nil {
		r.Replace(site, folders)
	}
	return folders, err
}

// Replace puts a fresh reading in place of a site's, once the user has been shown that.
func (r *Repositories) Replace(site Site, folders []*Folder) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.folders[site] = folders
}

// Standing says how a pinned folder stands.
func (r *Repositories) Standing(f *Folder) Standing {
	at := f.place()
	r.mu.Lock()
	said, answered := r.answers[at]
	r.mu.Unlock()
	switch stored := r.store.digests[at]; {
	case answered && said.trusted && said.digest == f.Digest:
		return Trusted
	case answered && !said.trusted && (said.stored || said.digest == f.Digest):
		return Untrusted
	case stored != "" && stored == f.Digest:
		return Trusted
	case stored != "" || said.trusted:
		return Changed
	default:
		return Untrusted
	}
}

// Answer notes what the user has said about a folder, for this thread or for good.
func (r *Repositories) Answer(f *Folder, trusted, forGood bool) (err error) {
	at, digest := f.place(), ""
	if trusted {
		digest = f.Digest
	}
	if forGood {
		err = r.store.save(at, digest)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.answers[at] = answer{digest: f.Digest, trusted: trusted, stored: forGood && err == nil}
	return err
}

// Servers returns the trusted MCP servers of a site.
func (r *Repositories) Servers(site Site) []mcp.Spec {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.servers[site]
}

// SetServers reports whether the site has any, or had.
func (r *Repositories) SetServers(site Site, servers []mcp.Spec) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	had := len(r.servers[site])
	r.servers[site] = servers
	return had+len(servers) > 0
}
