package trust

import (
	"cmp"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"

	"agent-sidecar/internal/lazy"
	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/thread"
	"agent-sidecar/session/config"
	"agent-sidecar/session/hook"
)

// maxServers bounds those of one file, since each is a process.
const maxServers = 100

var (
	variablePattern = lazy.Regexp(`\$\{(\w+)(?::-([^}]*))?\}`)
	relativePattern = lazy.Regexp(`(^|=)\.\.?(/|$)`)
)

// A Server is an entry of .mcp.json. Its JSON is part of what the user has trusted, so a new field must be left out while it is zero.
type Server struct {
	Type    string            `json:"type,omitzero"`
	Command string            `json:"command,omitzero"`
	Args    []string          `json:"args,omitzero"`
	Env     map[string]string `json:"env,omitzero"`
	Cwd     string            `json:"cwd,omitzero"`
	URL     string            `json:"url,omitzero"`
	Headers map[string]string `json:"headers,omitzero"`
	OAuth   struct {
		ClientID     string `json:"clientId,omitzero"`
		CallbackPort int    `json:"callbackPort,omitzero"`
	} `json:"oauth,omitzero"`
}

func (f *Folder) addServers(name string, data []byte) error {
	var file struct {
		Servers map[string]Server `json:"mcpServers"`
	}
	if err := hook.Decode(name, data, &file); err != nil {
		return err
	} else if len(file.Servers) > maxServers {
		return fmt.Errorf("%s has more than the limit of %d servers", name, maxServers)
	}
	f.Servers = map[string]Server{}
	for _, name := range slices.Sorted(maps.Keys(file.Servers)) {
		switch server := file.Servers[name]; {
		case !slices.Contains([]string{"", "stdio", "http", "streamable-http"}, server.Type):
			f.Unsupported = append(f.Unsupported, fmt.Sprintf("the MCP server %q of type %q", name, server.Type))
		case (server.Command == "") == (server.URL == ""):
			f.Unsupported = append(f.Unsupported, fmt.Sprintf("the MCP server %q without exactly one of command and url", name))
		default:
			f.Servers[name] = server
		}
	}
	return nil
}

// expanded replaces each ${NAME} and ${NAME:-default}. It also returns a variable that has no value, if there is one.
func (s Server) expanded(dir machine.Path, valueOf func(string) string, ifUnset string) (_ Server, unset string) {
	expand := func(text string) string {
		return variablePattern().ReplaceAllStringFunc(text, func(reference string) string {
			parts := variablePattern().FindStringSubmatch(reference)
			if slices.Contains([]string{"CLAUDE_PROJECT_DIR", "PWD", "workspaceFolder"}, parts[1]) {
				return string(dir)
			}
			value := cmp.Or(valueOf(parts[1]), parts[2])
			if value == "" && !strings.Contains(reference, ":-") {
				value, unset = ifUnset, parts[1]
			}
			return value
		})
	}
	s.Command, s.Cwd, s.URL = expand(s.Command), expand(s.Cwd), expand(s.URL)
	s.Args, s.Env, s.Headers = slices.Clone(s.Args), maps.Clone(s.Env), maps.Clone(s.Headers)
	for i, arg := range s.Args {
		s.Args[i] = expand(arg)
	}
	for _, table := range []map[string]string{s.Env, s.Headers} {
		for name, value := range table {
			table[name] = expand(value)
		}
	}
	return s, unset
}

// located is expanded as far as that does not depend on the user's variables: each has its default, or stands for some other folder.
func (s Server) located(dir machine.Path) Server {
	located, _ := s.expanded(dir, func(string) string { return "" }, "/$")
	return located
}

func (s Server) code(dir, home machine.Path) (code hook.Code) {
	if s = s.located(dir); s.Command != "" {
		code.Add(append([]string{s.Command}, s.Args...), dir.Resolve(s.Cwd), home)
	}
	return code
}

// Confined reports whether the server needs the repository's files, which the agent can edit. It then runs in a sandbox.
func (s Server) Confined(dir, home machine.Path) bool {
	code, s := s.code(dir, home), s.located(dir)
	inRepository := func(value string) bool {
		return relativePattern().MatchString(value) || strings.Contains(value, string(dir))
	}
	fetches := slices.Contains([]string{"npx", "bunx", "pnpx"}, path.Base(s.Command)) // outside a project, these take a package from the registry
	return s.URL == "" && (s.Cwd != "" || code.Runner != "" && !fetches || slices.ContainsFunc(code.Scripts, dir.Contains) ||
		slices.ContainsFunc(slices.AppendSeq(s.Args, maps.Values(s.Env)), inRepository))
}

func (s Server) reach(dir, home machine.Path) string {
	switch {
	case s.URL != "":
		return "is reached from your own machine"
	case s.Confined(dir, home):
		return "runs in a sandbox, and cannot change the workspace"
	default:
		return "runs OUTSIDE the sandbox, with all your rights"
	}
}

// Script is its command as a shell would take it, with its variables as they are written.
func (s Server) Script() string {
	words := append([]string{s.Command}, s.Args...)
	for i, word := range words {
		if quoted, err := syntax.Quote(word, syntax.LangBash); err == nil {
			words[i] = quoted
		}
	}
	return strings.Join(words, " ")
}

func (s Server) describe() []string {
	lines := []string{cmp.Or(s.URL, s.Script())}
	if s.OAuth.ClientID != "" {
		lines = append(lines, "signs in as the client "+s.OAuth.ClientID)
	}
	if s.Cwd != "" {
		lines = append(lines, "in "+s.Cwd)
	}
	for _, name := range slices.Sorted(maps.Keys(s.Env)) {
		lines = append(lines, name+"="+s.Env[name])
	}
	for _, name := range slices.Sorted(maps.Keys(s.Headers)) {
		lines = append(lines, name+": "+s.Headers[name])
	}
	return lines
}

// Config returns one of the folder's servers as config.toml would have it. valueOf gives this machine's variables.
func (f *Folder) Config(name string, valueOf func(string) string) (server config.MCPServer, confined bool, _ error) {
	s, id := f.Servers[name], f.Machine.Environment
	confined = s.Confined(f.Dir, f.home)
	if s.URL != "" {
		id = thread.LocalID
	} else if id != thread.LocalID { // this machine's variables are never sent to another
		s.Env = maps.Clone(s.Env)
		for name, value := range s.Env {
			if value == "${"+name+"}" {
				delete(s.Env, name)
				server.EnvVars = append(server.EnvVars, name)
			}
		}
		slices.Sort(server.EnvVars)
		valueOf = func(name string) string { return map[string]string{"HOME": string(f.home)}[name] }
	}
	s, unset := s.expanded(f.Dir, valueOf, "")
	if unset != "" {
		return server, false, fmt.Errorf("it needs the variable %s, which is not set or may not be given to it", unset)
	}
	server.EnvironmentID, server.Command, server.Args, server.Env, server.URL, server.HTTPHeaders = id, s.Command, s.Args, s.Env, s.URL, s.Headers
	server.OAuth.ClientID, server.OAuth.CallbackPort = s.OAuth.ClientID, s.OAuth.CallbackPort
	if confined {
		server.Cwd = string(f.Dir.Resolve(s.Cwd))
	}
	return server, confined, nil
}
