// Package window works out how many tokens a model really takes, and whether a request fitted.
package window

import (
	"cmp"
	"fmt"

	"agent-sidecar/session/model"
)

// Workable is the smallest window that leaves a model room to work beside its instructions and tools.
const Workable = 8192

// A Source is where the size of a window came from.
type Source string

// The sources other than a server that runs the model, which goes by its name.
const (
	Assumed    Source = "assumed, as the server does not say"
	BuiltIn    Source = "from the built-in facts"
	Configured Source = "from config.toml"
	Listed     Source = "from the provider's list of models"
	Observed   Source = "judged by what the server has cut or refused"
)

// A Window is how many tokens a model takes, for a request and its reply together.
type Window struct {
	Tokens int
	Source Source
	// Server is the program that runs the model, if that is known.
	Server string
	// Enforced means that the server runs the model with just this window.
	Enforced bool
}

// Declared returns a model's window as far as it is known without its server.
func Declared(catalog *model.Catalog, name string) Window {
	w := Window{Tokens: catalog.Info(name).ContextWindow, Source: Assumed}
	if catalog.ConfiguresWindow(name) {
		w.Source = Configured
	} else if model.HasBuiltInFacts(name) {
		w.Source = BuiltIn
	}
	return w
}

// With corrects w by a server's report. The user may choose a window other
// than the listed one, but none larger than the server runs the model with.
func (w Window) With(report model.WindowReport) Window {
	w.Server = report.Server
	switch {
	case report.Tokens == 0:
	case report.Server != "" && (w.Source != Configured || report.Tokens <= w.Tokens):
		w.Tokens, w.Source, w.Enforced = report.Tokens, Source("from "+report.Server), true
	case w.Source != Configured:
		w.Tokens, w.Source = report.Tokens, Listed
	}
	return w
}

func (w Window) String() string { return fmt.Sprintf("%d tokens (%s)", w.Tokens, w.Source) }

var fixes = map[string]string{
	model.Ollama:   "restart Ollama with OLLAMA_CONTEXT_LENGTH=%d, or raise the context length in the Ollama app's settings",
	model.LMStudio: "load the model again in LM Studio with a context length of %d",
	model.LlamaCpp: "restart llama-server with --ctx-size %d for each parallel slot",
	model.VLLM:     "restart vLLM with --max-model-len %d",
}

// Fix tells the user how to get a larger window.
func (w Window) Fix() string {
	if w.Source == Configured {
		return "raise model_context_window, or the model's context_window, in config.toml if its server takes more"
	}
	enough := 32768
	if w.Enforced || w.Source == Observed {
		enough = max(enough, 2*w.Tokens)
	}
	return fmt.Sprintf(cmp.Or(fixes[w.Server], "give the model a context of %d tokens on its server, or choose another model"), enough)
}
