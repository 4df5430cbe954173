package session

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"sync"

	"agent-sidecar/envs"
	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/sandbox"
	"agent-sidecar/internal/thread"
	"agent-sidecar/session/guidance"
	"agent-sidecar/session/mcp"
	"agent-sidecar/session/settings"
	"agent-sidecar/session/tool"
	"agent-sidecar/session/trust"
	"agent-sidecar/session/worktree"
)

// trustCommand is the message with which the user asks to see what the repositories want to have run.
var trustCommand = thread.SlashCommand{Name: "trust", Description: "See the hooks and MCP servers of this repository, and choose whether they run"}

const howToTrust = "To see them and choose, send /trust, or run agent-sidecar trust."

func isTrustCommand(words string) bool {
	return strings.TrimRight(words, " \r\n") == "/"+trustCommand.Name
}

// trustsAnythingAt costs no I/O on any machine. dir is empty if that has yet to say where the thread works.
func (t *turnContext) trustsAnythingAt(environmentID string, dir machine.Path) bool {
	return t.Repositories.Matters(t.Machine(environmentID), t.originOf(environmentID, dir))
}

// originOf returns the folder whose trust holds for dir. A worktree has that of its checkout, or its guards would lapse there.
func (t *turnContext) originOf(environmentID string, dir machine.Path) machine.Path {
	for _, w := range t.hooks.worktrees() {
		if environmentID == thread.LocalID && w.Top.Contains(dir) {
			dir = w.Origin.Resolve(dir.RelativeTo(w.Top))
		}
	}
	return dir
}

// prepareHooks does no I/O.
func (t *turnContext) prepareHooks() {
	t.Hooks = gatedHooks{t}
	t.hooks.worktrees = sync.OnceValue(func() []*worktree.Worktree {
		local, _ := settings.Find(t.Settings.Environments, thread.LocalID)
		return t.session.host.worktrees.Lineage(cmp.Or(local.Cwd, t.Workspace))
	})
}

// noticeUntrusted tells the user of what a turn has come across while it looked for skills.
func (t *turnContext) noticeUntrusted(environmentID string, declared []guidance.Settings) {
	for _, f := range trust.Parse(t.Machine(environmentID), declared) {
		if t.trustsAnythingAt(environmentID, f.Dir) || t.inbox.holds(isTrustCommand) {
			continue // readRepository tells
		}
		t.session.warnUntrusted(f)
	}
}

func (s *Session) warnUntrusted(f *trust.Folder) {
	s.warn(fmt.Sprintf("Until you trust them, %s do not run. %s", f.Name(), howToTrust))
}

// startRepositories reads the trusted repositories of the ready machines, once in a turn, so that their servers start.
func (st *stepContext) startRepositories(ctx context.Context) {
	t, patience := st.turn, st.turn.session.host.patience
	for _, s := range st.environments {
		switch site := t.Site(s.Selection); {
		case s.state != thread.Ready:
		case t.trustsAnythingAt(s.EnvironmentID, s.place.Cwd):
			waiting, stopWaiting := envs.UntilStall(ctx, s.env, patience.limit, envs.GenerousSlack)
			_, _ = st.folders(waiting, s, s.place) // a call that needs them tries again
			stopWaiting()
		case t.Repositories.SetServers(site, nil):
			t.session.syncServers()
		}
	}
}

// folders returns what the repository of a machine declares, as this turn first found it.
func (st *stepContext) folders(ctx context.Context, s *stepEnvironment, place *envs.Place) ([]*trust.Folder, error) {
	t := st.turn
	folders, err := t.Repositories.Folders(ctx, t.Site(s.Selection), func(ctx context.Context) ([]*trust.Folder, error) {
		return t.readRepository(ctx, place)
	})
	if err != nil || !t.hooks.announced.first(place.ID) {
		return folders, err
	}
	for _, f := range folders {
		switch standing := t.Repositories.Standing(f); {
		case t.inbox.holds(isTrustCommand):
		case standing == trust.Untrusted:
			t.session.warnUntrusted(f)
		case standing == trust.Changed && !f.HasGuards():
			t.session.warn(fmt.Sprintf("Since you trusted them, %s have changed, so they do not run. %s", f.Name(), howToTrust))
		case standing == trust.Trusted && len(f.LeftOut()) > 0:
			t.session.warn(fmt.Sprintf("Of %s, some are left out: %s.", f.Name(), strings.Join(f.LeftOut(), "; ")))
		}
	}
	t.startServers(t.Ctx, s.Selection, place, folders)
	return folders, nil
}

// readRepository returns what a place's repository declares. A worktree lacks whatever is not committed, such as
// settings.local.json, so each of its folders gives way to the user's own checkout unless it is trusted or the same.
func (t *turnContext) readRepository(ctx context.Context, place *envs.Place) ([]*trust.Folder, error) {
	folders, err := t.readFolders(ctx, place)
	checkout := *place
	if checkout.Cwd = t.originOf(place.ID, place.Cwd); err != nil || checkout.Cwd == place.Cwd {
		return folders, err
	}
	originals, err := t.readFolders(ctx, &checkout)
	for _, original := range originals {
		i := slices.IndexFunc(folders, func(f *trust.Folder) bool { return f.TrustedAs == original.Dir })
		if i < 0 {
			folders = append(folders, original)
		} else if folders[i].Digest != original.Digest && t.Repositories.Standing(folders[i]) != trust.Trusted {
			folders[i] = original
		}
	}
	slices.SortFunc(folders, func(a, b *trust.Folder) int { return cmp.Compare(a.TrustedAs, b.TrustedAs) }) // from the top down
	return folders, err
}

func (t *turnContext) readFolders(ctx context.Context, place *envs.Place) ([]*trust.Folder, error) {
	declared, err := projectOnDisk(t.Environments, place).FindSettings(ctx)
	if err != nil {
		return nil, err
	}
	folders := trust.Parse(t.Machine(place.ID), declared)
	for _, f := range folders {
		f.TrustedAs = t.originOf(place.ID, f.Dir)
		if err := f.Pin(ctx, t.onDisk(place)); err != nil {
			return nil, err
		}
	}
	return folders, nil
}

// onDisk returns a place without the editor's buffers, since it is the saved text that would run.
func (t *turnContext) onDisk(place *envs.Place) *envs.Place {
	saved := *place
	saved.Files = projectOnDisk(t.Environments, place).Files
	return &saved
}

// trustedFolders returns those whose hooks run on a machine. It waits for the machine only if the user has trusted anything
// there. Guards that have changed since then do not just lapse: it fails unless the user says what is to become of them.
func (st *stepContext) trustedFolders(ctx context.Context, environmentID string) (trusted []*trust.Folder, _ error) {
	t := st.turn
	s, err := st.environment(environmentID)
	if err != nil || !t.trustsAnythingAt(environmentID, s.Cwd) {
		return nil, nil //nolint:nilerr // a machine that is not selected has no hooks, and its call fails anyway
	}
	place, err := st.place(ctx, environmentID)
	if err != nil || !t.trustsAnythingAt(environmentID, place.Cwd) {
		return nil, err
	}
	folders, err := st.folders(ctx, s, place)
	if err != nil && mirrorOf(place) != nil && !st.closing { // it may be waiting for the user's answer about its folder
		if err = t.prepareMirror(ctx, place); err == nil {
			folders, err = st.folders(ctx, s, place)
		}
	}
	if err != nil {
		return nil, fmt.Errorf("the hooks of the repository on %s could not be read: %w", environmentID, err)
	}
	t.Repositories.Asking.Lock()
	defer t.Repositories.Asking.Unlock()
	for _, f := range folders {
		if t.Repositories.Standing(f) == trust.Changed && f.HasGuards() && t.Settings.ApprovalPolicy != thread.Never && t.top().hooks.asked.first(f.Digest) {
			why := "they have changed since you trusted them. If you decline, this thread goes on without them"
			if err := t.askToTrust(ctx, place, f, why, false); err != nil {
				return nil, err
			}
			t.startServers(ctx, s.Selection, place, folders)
		}
		switch standing := t.Repositories.Standing(f); {
		case standing == trust.Trusted:
			trusted = append(trusted, f)
		case standing == trust.Changed && f.HasGuards():
			return nil, fmt.Errorf("%s have changed since they were trusted, and some are there to block things. %s", f.Name(), strings.TrimSuffix(howToTrust, "."))
		}
	}
	return trusted, nil
}

// reviewTrust answers /trust: it shows what each machine's repository declares now.
func (st *stepContext) reviewTrust(ctx context.Context) {
	t, found := st.turn, false
	for _, s := range st.environments {
		place, err := st.place(ctx, s.EnvironmentID)
		var folders []*trust.Folder
		if err == nil {
			folders, err = t.readRepository(ctx, place)
		}
		for _, f := range folders {
			why := map[trust.Standing]string{
				trust.Untrusted: "whoever wrote the repository chose them. If any of this changes, you are asked again",
				trust.Changed:   "they have changed since you trusted them. To decline withdraws that trust",
				trust.Trusted:   "you trust them now. To decline withdraws that trust",
			}[t.Repositories.Standing(f)]
			if found = true; err == nil {
				err = t.askToTrust(ctx, place, f, why, true)
			}
		}
		if ctx.Err() != nil {
			return
		} else if err != nil {
			t.tell(fmt.Sprintf("On %s, nothing was trusted: %v", s.EnvironmentID, err))
			continue
		}
		t.Repositories.Replace(t.Site(s.Selection), folders)
		t.startServers(ctx, s.Selection, place, folders)
	}
	if !found {
		t.show(thread.Item{Type: thread.AgentMessage, Text: "There are no hooks or MCP servers of a repository to trust here."}).Finish(nil)
	}
}

// askToTrust notes the user's answer about one folder. With withdraw, a no holds beyond the thread.
func (t *turnContext) askToTrust(ctx context.Context, place *envs.Place, f *trust.Folder, why string, withdraw bool) error {
	t.session.offerTitle(trustTitle)
	title := "Trust " + f.Name()
	item := t.show(thread.Item{Type: thread.ToolUse, EnvironmentID: place.ID, Tool: &thread.ToolCall{Name: trustCommand.Name, Title: title, Arguments: "{}"}})
	question := thread.Approval{ItemID: item.ID(), Title: title + "?", Cwd: f.Dir, Command: f.Describe()}
	decision, err := t.session.orchestrator.AskToTrust(ctx, &t.Turn, place, question, f.Digest, why)
	outcome := error(&tool.Refusal{Reason: "They are not trusted."})
	switch {
	case err != nil:
		outcome = err
	case decision == thread.AcceptAlways, decision == thread.AcceptForThread:
		err = t.Repositories.Answer(f, true, decision == thread.AcceptAlways)
		outcome = err
	case decision == thread.Decline:
		err = t.Repositories.Answer(f, false, withdraw)
	default:
		outcome = &tool.Refusal{Reason: "Nothing has changed."}
	}
	finishItem(item, outcome)
	return err
}

// startServers has the trusted servers of one machine's repository run, and no others of it.
func (t *turnContext) startServers(ctx context.Context, selection thread.Selection, place *envs.Place, folders []*trust.Folder) {
	if t.session.IsSubagent() { // it has its parent's
		return
	}
	var specs []mcp.Spec
	for _, f := range slices.Backward(folders) {
		if t.Repositories.Standing(f) != trust.Trusted {
			continue
		}
		for _, name := range slices.Sorted(maps.Keys(f.Servers)) {
			if spec, err := t.serverOf(ctx, place, f, name); err != nil {
				t.session.warn(fmt.Sprintf("The MCP server %s of %s:%s is left out: %v", name, place.ID, f.Dir, err))
			} else {
				specs = append(specs, spec)
			}
		}
	}
	if t.Repositories.SetServers(t.Site(selection), specs) {
		t.session.syncServers()
	}
}

func (t *turnContext) serverOf(ctx context.Context, place *envs.Place, f *trust.Folder, name string) (mcp.Spec, error) {
	server, confined, err := f.Config(name, func(variable string) string {
		if slices.Contains(t.Catalog.KeyVariables(), variable) {
			return ""
		}
		return os.Getenv(variable)
	})
	spec := mcp.Spec{Name: name, MCPServer: server}
	if err != nil || !confined {
		return spec, err
	}
	// As written, since a variable's value may be a secret. It is only judged and shown.
	script := f.Servers[name].Script()
	action := tool.RunCommand{Place: place, Cwd: f.Dir, Shell: "/bin/sh", Script: script}
	grant, err := t.session.orchestrator.Confine(ctx, &t.Turn, t.Environments.Environment(place.ID), action)
	spec.Confinement = &mcp.Confinement{Profile: unwatched(grant.Profile, place), Dial: grant.Dial}
	return spec, err
}

// unwatched narrows a profile for a process whose changes no turn follows. Only a machine
// that watches a process can undo what it writes, or keep it from the files that run unasked.
func unwatched(profile sandbox.Profile, place *envs.Place) sandbox.Profile {
	profile.Caches, profile.DefaultRoot = false, ""
	profile.Writable = slices.DeleteFunc(slices.Clone(profile.Writable), func(dir machine.Path) bool {
		return !slices.Contains(place.Info.TempDirs, dir) || slices.ContainsFunc(place.Roots(), dir.Contains)
	})
	return profile
}

// tell warns the user each time, unlike Session.warn.
func (t *turnContext) tell(message string) {
	t.session.events.Publish(thread.Warning{ThreadID: t.session.id, Message: message})
}
