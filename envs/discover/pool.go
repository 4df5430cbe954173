package discover

import (
	"context"
	"errors"
	"reflect"
	"slices"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"agent-sidecar/envs"
	"agent-sidecar/envs/local"
	"agent-sidecar/envs/remote"
	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/rpc"
	"agent-sidecar/internal/sandbox"
	"agent-sidecar/internal/thread"
)

// A Pool owns the connections to the user's machines, and makes a Manager for
// each version of environments.toml. It is safe for concurrent use.
type Pool struct {
	configDir string
	onChange  func(id string, status envs.Status)
	local     *local.Machine
	withheld  atomic.Pointer[[]string]
	retiring  sync.WaitGroup

	mu          sync.Mutex // guards the rest
	set         *Set       // that latest was made from
	latest      *envs.Manager
	connections []*connection // those that are not closed yet
	workspaces  []machine.Path
	closed      bool
}

type connection struct {
	*remote.Machine
	route   Entry
	current atomic.Bool // the latest Manager holds it
	retired bool        // it closes when its last process has; guarded by Pool.mu
}

// NewPool does no work. If onChange is not nil it hears of every change of Status
// in the latest Manager, from any goroutine and possibly before Load returns.
func NewPool(configDir string, onChange func(id string, status envs.Status)) *Pool {
	return &Pool{configDir: configDir, onChange: onChange, local: local.New()}
}

// Load reads the file and the variables again, and passes what it finds to [Pool.Use].
// After an error the latest Manager stays as it was.
func (p *Pool) Load(withheld []string) (*envs.Manager, error) {
	p.mu.Lock() // before the read, so that an older version cannot replace a newer one
	defer p.mu.Unlock()
	set, err := Find(p.configDir)
	if err != nil {
		return nil, err
	}
	if p.closed {
		return nil, errors.New("the environments have been closed")
	}
	return p.useLocked(set, withheld), nil
}

// Use returns the Manager for set, which is the latest one if set has not changed.
// A machine whose route is the same keeps its connection; the others are not dialled
// until they are wanted. The variables named in withheld, which hold model keys,
// are kept from every launcher that starts from now on.
func (p *Pool) Use(set *Set, withheld []string) *envs.Manager {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.useLocked(set, withheld)
}

func (p *Pool) useLocked(set *Set, withheld []string) *envs.Manager {
	p.withheld.Store(&withheld)
	if reflect.DeepEqual(set, p.set) {
		return p.latest
	}
	if set.InFile() {
		sandbox.Reserve(set.Source) // it may be Codex's, or a link into the workspace
	}
	var members []envs.Member
	if set.IncludeLocal {
		members = append(members, envs.Member{Environment: p.local, Selection: thread.Selection{EnvironmentID: thread.LocalID, Config: ownConfig(set.Local)}})
	}
	for _, entry := range set.Remotes {
		sandbox.Reserve(entry.TokenFile)
		members = append(members, entry.member(p.connectionLocked(entry).Machine))
	}
	p.set, p.latest = set, envs.NewManager(set.Default, members...)
	for _, c := range p.connections {
		c.current.Store(c.heldBy(p.latest))
	}
	return p.latest
}

// connectionLocked returns the connection that takes the entry's route, and makes one if there is none.
func (p *Pool) connectionLocked(route Entry) *connection {
	route.Workdir, route.OnlyInProjects, route.Skills, route.Rules = "", false, nil, Rules{}
	for _, c := range p.connections {
		if !c.retired && reflect.DeepEqual(c.route, route) {
			return c
		}
	}
	c := &connection{route: route}
	c.current.Store(true)
	c.Machine = remote.Connect(remote.Options{
		WhenWanted:        true,
		ID:                route.ID,
		Dial:              func(ctx context.Context) (rpc.Transport, error) { return p.dial(ctx, &route) },
		ConnectTimeout:    route.ConnectTimeout(),
		InitializeTimeout: route.InitializeTimeout(),
		OnStatus: func(status envs.Status) {
			if p.onChange != nil && c.current.Load() {
				p.onChange(route.ID, status)
			}
		},
	})
	p.connections = append(p.connections, c)
	return c
}

func (c *connection) heldBy(m *envs.Manager) bool {
	if m == nil {
		return false
	}
	env, _ := m.Environment(c.ID())
	if wrapped, ok := env.(homeWorkdir); ok {
		return wrapped.Machine == c.Machine
	}
	return env == c.Machine
}

// CloseUnused closes the connections that neither the latest Manager nor one of
// inUse holds, each when its last process has ended. It does not wait for that.
func (p *Pool) CloseUnused(inUse ...*envs.Manager) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, c := range p.connections {
		if c.retired || c.current.Load() || slices.ContainsFunc(inUse, c.heldBy) {
			continue
		}
		c.retired = true
		p.retiring.Go(func() {
			c.AwaitIdle()
			_ = c.Close()
			p.mu.Lock()
			defer p.mu.Unlock()
			p.connections = slices.DeleteFunc(p.connections, func(other *connection) bool { return other == c })
		})
	}
}

// Close ends the work on every machine, and the connections.
func (p *Pool) Close() error {
	var group errgroup.Group
	group.Go(p.local.Close)
	p.mu.Lock()
	p.closed = true
	for _, c := range p.connections {
		c.retired = true
		group.Go(c.Close)
	}
	p.mu.Unlock()
	defer p.retiring.Wait()
	return group.Wait()
}
