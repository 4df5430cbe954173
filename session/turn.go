package session

import (
	"cmp"
	"context"
	"log/slog"
	"maps"
	"os"
	"strings"
	"sync"
	"time"

	"agent-sidecar/envs"
	"agent-sidecar/internal/thread"
	"agent-sidecar/session/feed"
	"agent-sidecar/session/gate"
	"agent-sidecar/session/guidance"
	"agent-sidecar/session/model"
	"agent-sidecar/session/settings"
	"agent-sidecar/session/tool"
)

// A turnContext is all that one turn runs under. It is frozen when the turn
// starts: a change of settings reaches the next turn only.
type turnContext struct {
	// Turn holds its identity, its settings and its machines.
	gate.Turn
	traceID   string
	metadata  map[string]string
	client    model.Client
	modelInfo thread.ModelInfo
	startedAt time.Time
	last      bool // the thread closes after it
	canAsk    bool // a client was there that can put a question
	// owner is the turn whose review and undo get this one's changes: itself, or the parent of a subagent.
	owner *turnContext

	// The recorder notes facts, and decides nothing.
	recorder recorder

	// These fill up as the turn goes on. Each synchronises itself.
	inbox    *inbox
	skills   guidance.SkillSet
	searches fullSearches
	browser  tool.Browser
	team     *team
	hooks    turnHooks

	// Only the turn's loop, and calls that run alone, use these.
	diagnosis        diagnosis
	usesWindow       sync.Once
	budget           budget
	askedForLostCall bool
	lookouts         map[string]envs.Lookout // by environment
	// editor is nil until a message has come with the editor's view.
	editor *editorDescription
	// calledFor holds each $name of the user's that no skill has answered yet.
	calledFor map[string]bool
	// primaryDeadline ends the wait for the primary machine's instructions.
	primaryDeadline time.Time

	session *Session
	log     *slog.Logger
	done    chan struct{}
}

func newTurn(s *Session, id string, v settings.Version, client model.Client, info thread.ModelInfo, prompt Prompt) *turnContext {
	t := &turnContext{
		Turn:    gate.Turn{Ref: thread.TurnRef{ThreadID: s.id, TurnID: id}, Version: v, Environments: v.Snapshot(s.withBuffers)},
		traceID: thread.NewID() + thread.NewID(), metadata: maps.Clone(prompt.Metadata), last: prompt.Last,
		budget: budget{Budget: prompt.Budget}, modelInfo: info, startedAt: time.Now(),
		inbox: newInbox(), calledFor: map[string]bool{}, lookouts: map[string]envs.Lookout{}, session: s, done: make(chan struct{}),
	}
	for _, root := range v.Settings.ExtraRoots {
		if root.EnvironmentID == thread.LocalID {
			s.host.AddWorkspace(root.URI)
		}
	}
	t.client = watchedClient{client, t.reportWait}
	t.prepareHooks()
	s.mirrored(v, t.Environments, t)
	t.browser.Client = s.host.web
	t.searches.started = map[string]*fullSearch{}
	t.recorder.began, t.Asking = t.startedAt, t.recorder.asking
	t.owner, t.team = t, newTeam(t)
	if s.IsSubagent() {
		s.subagent.serve(t)
	} else if v.Settings.ApprovalPolicy != thread.Never {
		_, t.canAsk = s.latestClient(func(c Client) bool { return c.Questions })
	}
	t.log = s.host.log.With("thread", s.id, "turn", id, "trace", t.traceID)
	t.Ctx, t.Cancel = context.WithCancel(s.ctx)
	return t
}

func (t *turnContext) show(item thread.Item) *feed.Item { return t.session.events.Show(t.Ref, item) }

// frozen answers "under what rules did this run?".
func (t *turnContext) frozen() thread.Frozen {
	frozen := thread.Frozen{
		TurnID: t.Ref.TurnID, TraceID: t.traceID, Metadata: t.metadata,
		StartedAt: t.startedAt, Date: t.startedAt.Format(time.DateOnly), TimeZone: timeZone(),
		Settings: t.Settings, FullAccess: t.FullAccess(), ModelInfo: t.modelInfo, RuleFiles: t.Policy.Rules.Files(),
	}
	for _, skill := range t.skills.List() {
		frozen.Skills = append(frozen.Skills, skill.Name)
	}
	return frozen
}

// timeZone is this machine's, by its IANA name where that can be told.
var timeZone = sync.OnceValue(func() string {
	link, _ := os.Readlink("/etc/localtime")
	_, name, _ := strings.Cut(link, "zoneinfo/")
	abbreviation, _ := time.Now().Zone()
	return cmp.Or(strings.TrimPrefix(os.Getenv("TZ"), ":"), name, abbreviation)
})
