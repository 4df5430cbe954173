package guidance

import (
	"cmp"
	_ "embed"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"
	"go.yaml.in/yaml/v3"

	"agent-sidecar/internal/machine"
)

//go:embed explorer.md
var explorerInstructions string

const (
	maxAgentFile = 256 << 10
	maxAgents    = 200
)

// An Agent is a kind of subagent. It can only take rights away from the turn that starts it.
type Agent struct {
	Name, Description, Instructions string
	// Model and Effort are wishes, which may name another provider's.
	Model, Effort string
	ReadOnly      bool
	Worktree      bool
	// Tools, unless nil, are the only ones that it may use, and Withheld those that it may not. Both may have Claude Code's names.
	Tools, Withheld []string
}

// Explorer is built in.
func Explorer() Agent {
	return Agent{Name: "explorer", Description: "Searches and reads, and changes nothing.", Instructions: explorerInstructions, ReadOnly: true}
}

// agentFolders are where a project, and a home folder, keep their agents.
var agentFolders = []string{".codex/agents", ".claude/agents"}

// FindAgents reads the agents of this machine: those from cwd up to the top of its repository, and then the user's own.
// The first of a name wins. Only the user's may be links that lead out of their folder.
func FindAgents(cwd, home, configDir machine.Path) (agents []Agent, warnings []string) {
	add := func(files fs.FS, dir machine.Path, folders ...string) {
		for _, folder := range folders {
			entries, _ := fs.ReadDir(files, folder) // most have none
			for _, entry := range entries {
				name := path.Join(folder, entry.Name())
				switch agent, err := readAgent(files, name); {
				case errors.Is(err, errNoAgent):
				case len(agents) == maxAgents:
					warnings = append(warnings, fmt.Sprintf("Agents past the limit of %d are left out.", maxAgents))
					return
				case err != nil:
					warnings = append(warnings, fmt.Sprintf("The agent %s is left out: %v", dir.Resolve(name), err))
				case !slices.ContainsFunc(agents, func(other Agent) bool { return other.Name == agent.Name }):
					agents = append(agents, agent)
				}
			}
		}
	}
	for _, dir := range projectFolders(cwd, home) {
		if root, err := os.OpenRoot(string(dir)); err == nil {
			add(root.FS(), dir, agentFolders...)
			_ = root.Close()
		}
	}
	add(os.DirFS(string(configDir)), configDir, "agents")
	if home != "" {
		add(os.DirFS(string(home)), home, agentFolders...)
	}
	if !slices.ContainsFunc(agents, func(a Agent) bool { return a.Name == Explorer().Name }) {
		agents = append(agents, Explorer())
	}
	return agents, warnings
}

// projectFolders returns cwd alone if it is in no repository below the home folder.
func projectFolders(cwd, home machine.Path) (dirs []machine.Path) {
	for dir := cwd; !dir.Contains(home) && dir != dir.Dir(); dir = dir.Dir() {
		dirs = append(dirs, dir)
		if _, err := os.Lstat(string(dir.Resolve(".git"))); err == nil {
			return dirs
		}
	}
	return dirs[:min(len(dirs), 1)]
}

var errNoAgent = errors.New("not an agent's file")

func readAgent(files fs.FS, name string) (agent Agent, _ error) {
	parse := map[string]func(string) (Agent, error){".toml": parseCodexAgent, ".md": parseClaudeAgent}[path.Ext(name)]
	if parse == nil || strings.EqualFold(path.Base(name), "README.md") {
		return agent, errNoAgent
	}
	if info, err := fs.Stat(files, name); err != nil {
		return agent, err
	} else if !info.Mode().IsRegular() || info.Size() > maxAgentFile {
		return agent, fmt.Errorf("it must be a regular file of at most %d KiB", maxAgentFile>>10)
	}
	file, err := files.Open(name)
	if err != nil {
		return agent, err
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(file, maxAgentFile))
	if err == nil {
		agent, err = parse(clean(data))
	}
	agent.Name = cmp.Or(strings.TrimSpace(agent.Name), strings.TrimSuffix(path.Base(name), path.Ext(name)))
	agent.Description = fmt.Sprintf("%.*s", maxDescription, strings.Join(strings.Fields(agent.Description), " "))
	if err == nil && (agent.Description == "" || strings.TrimSpace(agent.Instructions) == "") {
		err = errors.New("it needs a description and instructions")
	}
	return agent, err
}

func parseCodexAgent(text string) (Agent, error) {
	var file struct {
		Name         string `toml:"name"`
		Description  string `toml:"description"`
		Instructions string `toml:"developer_instructions"`
		Model        string `toml:"model"`
		Effort       string `toml:"model_reasoning_effort"`
		SandboxMode  string `toml:"sandbox_mode"`
	}
	err := toml.Unmarshal([]byte(text), &file)
	return Agent{
		Name: file.Name, Description: file.Description, Instructions: file.Instructions,
		Model: file.Model, Effort: file.Effort, ReadOnly: file.SandboxMode == "read-only",
	}, err
}

func parseClaudeAgent(text string) (Agent, error) {
	front, body, err := splitFrontMatter(text)
	fields := readFields(front)
	agent := Agent{
		Name: textOf(fields["name"]), Description: textOf(fields["description"]), Instructions: body, Model: textOf(fields["model"]),
		Worktree: textOf(fields["isolation"]) == "worktree", Tools: namesOf(fields["tools"]), Withheld: namesOf(fields["disallowedTools"]),
	}
	// Its searches are commands here, so one that may only search gets a sandbox in which they can do no more.
	agent.ReadOnly = textOf(fields["permissionMode"]) == "plan" || !agent.mayUse("Bash", "exec_command") && !agent.MayUse("apply_patch")
	return agent, err
}

// namesOf reads a list, or names between commas. A pattern, as in Bash(git:*), stays part of its name, and so matches no tool.
func namesOf(field yaml.Node) (names []string) {
	texts := strings.Split(field.Value, ",")
	for _, item := range field.Content {
		texts = append(texts, item.Value)
	}
	for _, text := range texts {
		if text = strings.TrimSpace(text); text != "" && field.Tag != "!!null" {
			names = append(names, text)
		}
	}
	if names == nil && field.Kind == yaml.SequenceNode {
		return []string{}
	}
	return names
}

// MayUse reports whether the agent is to be offered one of our tools.
func (a Agent) MayUse(tool string) bool {
	names := []string{tool}
	switch tool {
	case "update_plan", "wait_for_environment":
		return true
	case "exec_command", "write_stdin":
		return a.mayUse("Bash", "exec_command") || a.ReadOnly && a.mayUse("Grep", "Glob")
	case "read_file", "view_image":
		names = append(names, "Read")
	case "apply_patch", "edit_file", "copy_files":
		names = append(names, "Edit", "Write", "MultiEdit")
	case "web_fetch":
		names = append(names, "WebFetch")
	case "web_search":
		names = append(names, "WebSearch")
	case "load_skill":
		names = append(names, "Skill")
	}
	return a.mayUse(names...)
}

// mayUse takes mcp__SERVER for all of that server's tools. Any one name that is withheld, even with a pattern, withholds the tool.
func (a Agent) mayUse(names ...string) bool {
	matches := func(entry string) bool {
		return slices.ContainsFunc(names, func(name string) bool {
			return name == entry || entry == "*" || strings.HasPrefix(name, strings.TrimSuffix(entry, "__*")+"__")
		})
	}
	withholds := func(entry string) bool {
		name, _, _ := strings.Cut(entry, "(")
		return matches(name)
	}
	return (a.Tools == nil || slices.ContainsFunc(a.Tools, matches)) && !slices.ContainsFunc(a.Withheld, withholds)
}
