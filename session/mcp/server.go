package mcp

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"time"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/version"
)

const (
	defaultStartupTimeout = 30 * time.Second
	defaultToolTimeout    = 2 * time.Minute
	maxTools              = 1000
)

// A Server is one run of an MCP server, from starting to failed or stopped.
type Server struct {
	Spec
	log      *slog.Logger
	warn     func(message string)
	accounts Accounts
	stop     context.CancelCauseFunc
	started  chan struct{} // closed once it is ready or has failed
	gone     chan struct{} // closed once status says why

	mu       sync.Mutex // guards the rest
	session  *sdk.ClientSession
	status   Status
	listing  time.Duration // how long it last took to list its tools
	relisted chan struct{} // set while a change of its tools has yet to be fetched
	changed  time.Time     // when it announced that
}

// Status is how a Server stands. With neither Ready nor Err it is starting.
type Status struct {
	Ready bool
	Err   error
	Tools []Tool // by name
	// NeedsSignIn means that it has refused a request for want of that.
	NeedsSignIn bool
	// Instructions are the server's advice to a model.
	Instructions string
}

// A link is a way to a server.
type link interface {
	sdk.Transport
	// close cuts it, and returns what it knows about why the server failed.
	close() (evidence string)
}

// Status returns at once.
func (s *Server) Status() Status {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.status
}

// Latest is Status, with the change of tools that the server has announced, unless
// fetching that takes longer than usual by more than slack. A server whose usual time
// is over ten times that is never waited for.
func (s *Server) Latest(ctx context.Context, slack time.Duration) Status {
	s.mu.Lock()
	relisted, usual, changed := s.relisted, s.listing, s.changed
	s.relisted = nil
	s.mu.Unlock()
	if relisted != nil && usual <= 10*slack {
		select {
		case <-relisted:
		case <-time.After(usual + slack - time.Since(changed)):
		case <-ctx.Done():
		}
	}
	return s.Status()
}

// Await returns once the server is ready or has failed.
func (s *Server) Await(ctx context.Context) error {
	select {
	case <-s.started:
		return s.Status().Err
	case <-ctx.Done():
		return ctx.Err()
	}
}

// run returns why the server is gone.
func (s *Server) run(ctx context.Context) error {
	err := s.connect(ctx)
	_, needsSignIn := errors.AsType[*signInError](err)
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.status.Ready {
		close(s.started)
	}
	s.status = Status{Err: err, NeedsSignIn: needsSignIn}
	close(s.gone)
	return err
}

// needSignIn tells the user. A server that is ready stays so, since its other tools may still work.
func (s *Server) needSignIn(cause *signInError) {
	s.mu.Lock()
	s.status.NeedsSignIn = true
	ready := s.status.Ready
	s.mu.Unlock()
	s.warn(fmt.Sprintf("The MCP server %s: %v.", s.Name, cause))
	if !ready {
		s.stop(cause)
	}
}

// connect serves until the server is gone.
func (s *Server) connect(ctx context.Context) error {
	if s.URL != "" {
		link, err := s.dialHTTP()
		if err != nil {
			return err
		}
		return s.serve(ctx, link, nil) // it is on no machine of ours, so it gets no roots
	}

	launch, err := prepareLaunch(ctx, s.Spec)
	if err != nil {
		return err
	}
	if len(launch.doubtful) > 0 {
		s.warn(fmt.Sprintf("The MCP server %s does not start in the workspace, so %q will not name what is there. %s.", s.Name, launch.doubtful, howToNamePaths))
	}
	link, err := dialStdio(ctx, s.Env, launch.command, s.Confinement, s.log)
	if err == nil {
		err = s.serve(ctx, link, launch.roots)
	}
	if s.Cwd == "" && !s.Status().Ready {
		return fmt.Errorf("%w (with no cwd, a server starts in %s, and the workspace is not on its PATH)", err, neutralDir)
	}
	return err
}

func (s *Server) serve(ctx context.Context, link link, roots []machine.Path) (err error) {
	var session *sdk.ClientSession
	ended := make(chan error, 1)
	defer func() {
		if evidence := link.close(); evidence != "" {
			err = fmt.Errorf("%w; %s", err, evidence)
		}
		if session != nil {
			_ = session.Close()
		}
	}()

	changes := make(chan chan struct{}, 1)
	client := newClient(roots, func() { s.noteChange(changes) })
	// A context that timed out would also end what the SDK keeps open, so a timer it is.
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	limit := seconds(s.StartupTimeoutSec, defaultStartupTimeout)
	timer := time.AfterFunc(limit, func() { cancel(fmt.Errorf("it did not start within %v (startup_timeout_sec)", limit)) })
	defer timer.Stop()
	if session, err = client.Connect(ctx, link, nil); err == nil {
		err = s.list(ctx, session)
	}
	if err != nil {
		return cmp.Or(context.Cause(ctx), err)
	}
	timer.Stop()
	close(s.started)

	go func() { ended <- cmp.Or(session.Wait(), errors.New("it closed the connection")) }()
	for {
		select {
		case relisted := <-changes:
			if err := s.list(ctx, session); err != nil {
				s.log.Warn("could not list its tools again", "error", err)
			}
			close(relisted)
		case err := <-ended:
			return err
		case <-ctx.Done():
			return errors.New("it was stopped")
		}
	}
}

//nolint:staticcheck // MCP has deprecated roots, but today's servers know no other way
func newClient(roots []machine.Path, toolsChanged func()) *sdk.Client {
	var capabilities sdk.ClientCapabilities
	if len(roots) > 0 {
		capabilities.RootsV2 = &sdk.RootCapabilities{}
	}
	client := sdk.NewClient(&sdk.Implementation{Name: "agent-sidecar", Version: version.Version}, &sdk.ClientOptions{
		Capabilities:           &capabilities,
		ToolListChangedHandler: func(context.Context, *sdk.ToolListChangedRequest) { toolsChanged() },
	})
	for _, root := range roots {
		client.AddRoots(&sdk.Root{URI: root.URI(), Name: strings.ToValidUTF8(root.Base(), "\uFFFD")})
	}
	return client
}

func (s *Server) noteChange(changes chan<- chan struct{}) {
	s.mu.Lock()
	defer s.mu.Unlock()
	relisted := make(chan struct{})
	select {
	case changes <- relisted:
		s.relisted, s.changed = relisted, time.Now()
	default: // a listing that will see this change is due already
	}
}

func (s *Server) list(ctx context.Context, session *sdk.ClientSession) error {
	ctx, cancel := context.WithTimeout(ctx, seconds(s.StartupTimeoutSec, defaultStartupTimeout))
	defer cancel()
	began := time.Now()
	var tools []Tool
	hello := session.InitializeResult()
	offers := cmp.Or(hello.Capabilities, &sdk.ServerCapabilities{})
	if offers.Tools != nil {
		for listed, err := range session.Tools(ctx, nil) {
			if err != nil {
				return err
			}
			if tools = append(tools, toolOf(listed)); len(tools) > maxTools {
				return fmt.Errorf("it has more than the limit of %d tools", maxTools)
			}
		}
	}
	if offers.Resources != nil {
		tools = append(tools, resourceTools()...) // last, so that its own win over them
	}
	tools = slices.DeleteFunc(tools, func(t Tool) bool {
		return slices.Contains(s.DisabledTools, t.Name) || s.EnabledTools != nil && !slices.Contains(s.EnabledTools, t.Name)
	})
	slices.SortStableFunc(tools, func(a, b Tool) int { return cmp.Compare(a.Name, b.Name) })
	tools = slices.CompactFunc(tools, func(a, b Tool) bool { return a.Name == b.Name })

	s.mu.Lock()
	defer s.mu.Unlock()
	s.session, s.status, s.listing = session, Status{Ready: true, Tools: tools, Instructions: hello.Instructions}, time.Since(began)
	return nil
}

func seconds(configured float64, unset time.Duration) time.Duration {
	const forEver = 1e9 // more would overflow
	return cmp.Or(time.Duration(min(configured, forEver)*float64(time.Second)), unset)
}
