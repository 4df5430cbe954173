package hook

import (
	"cmp"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/patch"
)

// peerNames are what Claude Code and Codex call those of our tools that need no more than a name.
var peerNames = map[string][]string{
	"web_fetch": {"WebFetch"}, "web_search": {"WebSearch"}, "update_plan": {"TodoWrite"}, "load_skill": {"Skill"},
	"spawn_agent": {"Agent", "Task"}, "ask_user": {"AskUserQuestion"},
}

// A Call is a use of one of our tools.
type Call struct {
	Name      string
	arguments map[string]jsontext.Value
	patch     *patch.Patch // that it applies, with apply_patch or typed as a command
	typed     patch.Command
}

// A View is a Call as a hook is told of it: with our parameters, and beside them those of the peers' tool.
type View struct {
	Name  string
	Input map[string]any

	names   []string          // that it answers to
	aliases map[string]string // from a peer's parameter to ours, if a hook may rewrite it
}

// NewCall takes the arguments as the model wrote them. What cannot be read of them is left out, and the tool will refuse it.
func NewCall(name, arguments string) *Call {
	c := &Call{Name: name}
	if name == "apply_patch" && !strings.HasPrefix(strings.TrimSpace(arguments), "{") {
		input, _ := jsontext.AppendQuote(nil, arguments) // it replaces what is not UTF-8
		c.arguments = map[string]jsontext.Value{"input": input}
	} else {
		_ = json.Unmarshal([]byte(arguments), &c.arguments)
	}
	if name == "apply_patch" {
		c.typed.Text = c.Text("input")
	} else if typed, ok := patch.InCommand(c.Text("cmd")); ok && name == "exec_command" {
		c.typed = typed
	}
	if c.typed.Text != "" {
		c.patch, _ = patch.Parse(c.typed.Text)
	}
	return c
}

// Text returns an argument that is a string.
func (c *Call) Text(name string) (text string) {
	_ = json.Unmarshal(c.arguments[name], &text)
	return text
}

// Number returns an argument that is a whole number.
func (c *Call) Number(name string) (number int) {
	_ = json.Unmarshal(c.arguments[name], &number)
	return number
}

// EnvironmentID is the machine that the arguments name, if they do.
func (c *Call) EnvironmentID() string {
	switch {
	case c.Name == "copy_files":
		id, _, _ := strings.Cut(c.Text("destination"), ":")
		return id
	case c.patch != nil:
		return cmp.Or(c.Text("environment_id"), c.patch.EnvironmentID)
	default:
		return c.Text("environment_id")
	}
}

// StaysOnMachine reports whether the call concerns one machine alone, whatever its other arguments are.
func (c *Call) StaysOnMachine() bool {
	return slices.Contains([]string{"exec_command", "write_stdin", "apply_patch", "edit_file", "read_file", "view_image"}, c.Name)
}

// Title is one line that tells a person which call it is.
func (c *Call) Title() string {
	subject := cmp.Or(c.Text("cmd"), c.Text("path"), c.Text("url"))
	if c.patch != nil {
		subject = ""
		for _, file := range c.patch.Outlines() {
			subject += " " + file.Path
		}
	}
	return patch.Clip(strings.Join(strings.Fields(c.Name+" "+subject), " "), 200)
}

// Views returns what h is to be run with, in order. resolve makes a path on the call's machine absolute.
func (c *Call) Views(h Hook, resolve func(string) machine.Path) []View {
	own, edits := c.ownView(resolve), c.fileViews(resolve)
	if len(edits) == 0 {
		return h.choose(own)
	}
	// A hook that names Edit or Write expects one file at a time, and any other the whole patch.
	whole := edits[0]
	whole.names = []string{"apply_patch", "edit_file"}
	byFile := h.pattern != nil || strings.Contains(h.Source, "/.claude/")
	views := h.choose(edits...)
	if h.If == "" && !byFile || !slices.ContainsFunc(edits[0].names, h.Matches) {
		views = h.choose(whole)
	}
	if c.Name == "exec_command" && len(views) == 0 {
		return h.choose(own)
	}
	return views
}

// choose names the views that the hook wants.
func (h Hook) choose(views ...View) (chosen []View) {
	for _, view := range views {
		if i := slices.IndexFunc(view.names, h.Matches); i >= 0 && h.conditionHolds(view) {
			view.Name = view.names[i]
			chosen = append(chosen, view)
		}
	}
	return chosen
}

func (c *Call) view(aliases map[string]string, names ...string) View {
	v := View{Input: map[string]any{}, names: names, aliases: aliases}
	for name, value := range c.arguments {
		v.Input[name] = decoded(value)
	}
	for alias, name := range aliases {
		if value, given := v.Input[name]; given {
			v.Input[alias] = value
		}
	}
	return v
}

func (c *Call) ownView(resolve func(string) machine.Path) View {
	switch {
	case c.Name == "exec_command":
		return c.view(map[string]string{"command": "cmd", "description": "justification"}, "Bash", c.Name, "shell")
	case c.Name == "write_stdin" && c.Text("chars") != "": // or a shell in a terminal would be a way round a guard
		return c.view(map[string]string{"command": "chars"}, "Bash", c.Name)
	case c.Name == "read_file", c.Name == "view_image":
		v := c.view(map[string]string{"file_path": "path"}, "Read", c.Name)
		v.Input["file_path"] = string(resolve(c.Text("path")))
		return v
	default:
		return c.view(nil, append(slices.Clone(peerNames[c.Name]), c.Name)...)
	}
}

// fileViews returns one for each file that the call edits. Each also has the whole patch, where Codex has it.
func (c *Call) fileViews(resolve func(string) machine.Path) (views []View) {
	var outlines []patch.Outline
	text, aliases := c.typed.Text, map[string]string{}
	switch {
	case c.Name == "edit_file":
		outlines = []patch.Outline{{Path: c.Text("path"), Added: c.Text("old_string") == "", Old: c.Text("old_string"), New: c.Text("new_string")}}
		text, aliases = asPatch(outlines[0]), map[string]string{"file_path": "path", "content": "new_string"}
	case c.patch != nil:
		if outlines = c.patch.Outlines(); c.Name == "apply_patch" {
			aliases["command"] = "input"
		}
	default:
		return nil
	}
	dir := resolve(c.Text("workdir")).Resolve(c.typed.Dir)
	if strings.HasPrefix(c.typed.Dir, "~") {
		dir = resolve(c.typed.Dir)
	}
	for _, file := range outlines {
		v := c.view(aliases, "Edit", "Write", "MultiEdit")
		if file.Added {
			v.names[0], v.names[1] = "Write", "Edit"
		}
		path := dir.Resolve(file.Path)
		if c.Name == "edit_file" {
			path = resolve(file.Path)
		}
		maps.Copy(v.Input, map[string]any{"file_path": string(path), "old_string": file.Old, "new_string": file.New, "content": file.New, "command": text})
		views = append(views, v)
	}
	return views
}

func asPatch(file patch.Outline) string {
	var text strings.Builder
	if file.Added {
		text.WriteString("*** Begin Patch\n*** Add File: " + file.Path + "\n")
	} else {
		text.WriteString("*** Begin Patch\n*** Update File: " + file.Path + "\n@@\n")
	}
	for _, side := range [][2]string{{"-", file.Old}, {"+", file.New}} {
		for line := range strings.Lines(side[1]) {
			text.WriteString(side[0] + strings.TrimSuffix(line, "\n") + "\n")
		}
	}
	return text.String() + "*** End Patch\n"
}

// Rewrite returns the call's arguments with what a hook has changed of a view, or "" if that is nothing.
func (c *Call) Rewrite(seen View, updated map[string]jsontext.Value) (string, error) {
	arguments, changed := map[string]jsontext.Value{}, false
	maps.Copy(arguments, c.arguments)
	for _, name := range slices.Sorted(maps.Keys(updated)) {
		before, shown := seen.Input[name]
		if reflect.DeepEqual(before, decoded(updated[name])) {
			continue
		}
		ours := cmp.Or(seen.aliases[name], name)
		if _, isOurs := c.arguments[ours]; shown && !isOurs {
			return "", fmt.Errorf("it changed %s, which %s does not have", name, c.Name)
		}
		arguments[ours], changed = updated[name], true
	}
	if !changed {
		return "", nil
	}
	encoded, err := json.Marshal(arguments, json.Deterministic(true))
	return string(encoded), err
}

func decoded(value jsontext.Value) (v any) {
	_ = json.Unmarshal(value, &v) // a number that is out of range is left out
	return v
}
