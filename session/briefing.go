package session

import (
	_ "embed"
	"fmt"
	"html"
	"slices"
	"strings"
	"time"

	"agent-sidecar/internal/sandbox"
	"agent-sidecar/internal/thread"
	"agent-sidecar/session/guidance"
	"agent-sidecar/session/history"
	"agent-sidecar/session/model"
)

//go:embed prompts/plan_mode.md
var planModePrompt string

// briefing returns what the model has not been told of this step's circumstances.
// A change is appended, never edited in, so the provider's cache stays good.
func (st *stepContext) briefing() []*model.Entry {
	var entries []*model.Entry
	tell := func(topic, text, retraction string) {
		if entry := st.turn.session.history.Brief(topic, text, retraction); entry != nil {
			entries = append(entries, entry)
		}
	}
	tell("agents_md", st.describeDocuments(), "No AGENTS.md applies any longer.")
	if skills := st.describeSkills(); !st.onlyLacksAnswers(skills) {
		tell("skills", skills, "There are no skills any longer.")
	}
	if advice := st.describeServers(); advice != "" || len(st.starting) == 0 {
		tell("mcp_instructions", advice, "No MCP server's instructions apply any longer.")
	}
	tell("role", st.turn.describeRole(), "You are no subagent any longer. The user is talking to you.")
	tell("agent_types", st.turn.team.describeKinds(), "There are no agent types but explorer any longer.")
	tell("mode", st.turn.describeMode(), "Plan mode is over. You may change things again.")
	tell("final_answer", st.turn.describeAnswer(), "Your final answer may be free text again.")
	tell("running_commands", st.describeTerminals(), "No session ID of an earlier turn is in use any longer.")
	tell("last_turn", st.turn.describeLifetime(), "The conversation goes on after all. Commands that you start now keep running after your turn.")
	tell("environment_context", st.describeEnvironments(), "")
	return append(entries, st.turn.editorBriefing()...)
}

func (st *stepContext) describeEnvironments() string {
	t := st.turn
	var text strings.Builder
	text.WriteString("<environments>\n")
	for _, s := range st.environments {
		fmt.Fprintf(&text, "  <environment id=%q primary=\"%t\">%s</environment>\n", s.EnvironmentID, t.IsPrimary(s.EnvironmentID), s.describe()+t.describeMirror(s.Selection))
	}
	text.WriteString("</environments>\n")
	text.WriteString(history.Field("approval_policy", string(t.Settings.ApprovalPolicy)) + "\n")
	text.WriteString(history.Field("current_date", t.startedAt.Format(time.DateOnly)) + history.Field("timezone", timeZone()))
	return text.String()
}

func (s *stepEnvironment) describe() string {
	switch s.state {
	case thread.Unreachable:
		return history.Field("cwd", s.Folder()) + history.Field("status", string(s.state)) + history.Field("error", fmt.Sprintf("%.500v", s.err))
	case thread.Starting:
		return history.Field("cwd", s.Folder()) + history.Field("status", string(s.state))
	}
	place := s.place
	fields := []string{
		history.Field("cwd", string(place.Cwd)), history.Field("shell", place.Info.Shell.Name), history.Field("os", place.Info.OS),
		history.Field("sandbox", string(place.Config.SandboxMode)),
	}
	if profile := place.Profile; profile.Confines() {
		shared, own := profile.SharedTemp(place.Info)
		for _, root := range profile.Writable {
			if !slices.Contains(shared, root) {
				fields = append(fields, history.Field("writable", string(root)))
			}
		}
		if own != "" {
			fields = append(fields, history.Field("writable", string(own)+" (for scratch files, in place of /tmp)"))
		}
		network := "on"
		if profile.Network != sandbox.Open {
			network = strings.Join(append([]string{"restricted"}, place.Config.Network.Allow...), "; allowed: ")
		}
		fields = append(fields, history.Field("network", network))
	}
	return strings.Join(fields, "")
}

func (st *stepContext) describeDocuments() string {
	parts := fileElements(st.home, "applies", "everywhere")
	for _, s := range st.environments {
		if s.instructed {
			parts = append(parts, fileElements(s.documents, "environment", s.EnvironmentID)...)
		} else { // no answer is no reason to take back what the model knows
			parts = append(parts, st.turn.session.toldDocuments(s.EnvironmentID)...)
		}
	}
	return strings.Join(parts, "\n")
}

func fileElements(documents []guidance.Document, attributes ...string) (elements []string) {
	for _, document := range documents {
		elements = append(elements, history.Element("file", document.Text, append(attributes, "path", string(document.Path))...))
	}
	return elements
}

// toldDocuments returns the file elements of one machine that the model was last given.
// They come from the briefing itself, which is all that a resumed thread has.
func (s *Session) toldDocuments(environmentID string) (elements []string) {
	start := fmt.Sprintf(`<file environment="%s" `, html.EscapeString(environmentID))
	for file := range strings.SplitAfterSeq(strings.TrimPrefix(s.history.Briefed("agents_md"), "<agents_md>"), "</file>") {
		if file = strings.TrimPrefix(file, "\n"); strings.HasPrefix(file, start) {
			elements = append(elements, file)
		}
	}
	return elements
}

// maxDescriptions keeps a large collection of skills from filling the context.
const maxDescriptions = 32 << 10

func (st *stepContext) describeSkills() string {
	var lines []string
	room := maxDescriptions
	for _, skill := range st.offeredSkills() {
		line := fmt.Sprintf("- %s (on %s)", history.Escape(skill.Name), skill.EnvironmentID)
		if room -= len(skill.Description); room >= 0 {
			line += ": " + history.Escape(skill.Description)
		}
		lines = append(lines, line)
	}
	if room < 0 {
		st.turn.session.warn("The skills' descriptions are over the limit of 32 KiB, so the model sees only the names of the last ones.")
	}
	return strings.Join(lines, "\n")
}

// onlyLacksAnswers reports whether a list of skills has nothing new, and may be
// short only because a machine has yet to answer.
func (st *stepContext) onlyLacksAnswers(skills string) bool {
	told := st.turn.session.history.Briefed("skills")
	for line := range strings.Lines(skills) {
		if !strings.Contains(told, "\n"+strings.TrimSuffix(line, "\n")+"\n") {
			return false
		}
	}
	return slices.ContainsFunc(st.environments, func(s *stepEnvironment) bool { return !s.instructed && s.state != thread.Unreachable })
}

func (t *turnContext) describeMode() string {
	if t.Planning() && !t.session.IsSubagent() {
		return strings.TrimSpace(planModePrompt)
	}
	return ""
}
