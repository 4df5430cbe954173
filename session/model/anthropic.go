package model

import (
	"cmp"
	"errors"
	"net/http"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"agent-sidecar/internal/thread"
)

// anthropicFormat is Anthropic's Messages API.
type anthropicFormat struct{}

type anthropicRequest struct {
	Model     string `json:"model"`
	Stream    bool   `json:"stream"`
	MaxTokens int    `json:"max_tokens"`
	// CacheControl here caches up to the last message without marking it,
	// so that no message changes between requests.
	CacheControl cacheControl      `json:"cache_control,omitzero"`
	Thinking     anthropicThinking `json:"thinking,omitzero"`
	OutputConfig struct {
		Effort string `json:"effort,omitzero"`
		Format struct {
			Type   string         `json:"type"`
			Schema jsontext.Value `json:"schema"`
		} `json:"format,omitzero"`
	} `json:"output_config,omitzero"`
	Tools    []any            `json:"tools,omitempty"`
	System   []anthropicBlock `json:"system,omitempty"`
	Messages []any            `json:"messages"`
}

type cacheControl struct {
	Type string `json:"type"`
}

var ephemeral = cacheControl{"ephemeral"}

// bindingBeta lets a request say what becomes of thinking whose prefix has changed.
const bindingBeta = "thinking-binding-controls-2026-08-01"

type anthropicThinking struct {
	Type         string `json:"type"`
	Display      string `json:"display,omitzero"`
	BudgetTokens int    `json:"budget_tokens,omitzero"`
	BlockBinding struct {
		OnMismatch string `json:"prefix_mismatch_behavior"`
	} `json:"block_binding,omitzero"`
}

type anthropicTool struct {
	Name        string         `json:"name"`
	Description string         `json:"description"`
	InputSchema jsontext.Value `json:"input_schema"`
}

type anthropicSearch struct {
	Type    string `json:"type"`
	Name    string `json:"name"`
	MaxUses int    `json:"max_uses"`
}

type anthropicMessage struct {
	Role    string           `json:"role"`
	Content []anthropicBlock `json:"content"`
}

// An anthropicBlock is any content block, or a delta to one.
type anthropicBlock struct {
	Type string `json:"type"`
	Text string `json:"text,omitzero"`

	Thinking  *string `json:"thinking,omitzero"`
	Signature *string `json:"signature,omitzero"`
	Data      string  `json:"data,omitzero"` // of redacted thinking

	ID    string         `json:"id,omitzero"`
	Name  string         `json:"name,omitzero"`
	Input jsontext.Value `json:"input,omitzero"`

	ToolUseID string `json:"tool_use_id,omitzero"`
	IsError   bool   `json:"is_error,omitzero"`
	Content   any    `json:"content,omitzero"` // a string, or blocks

	Source       *imageSource `json:"source,omitzero"`
	CacheControl cacheControl `json:"cache_control,omitzero"`
}

type imageSource struct {
	Type      string `json:"type"`
	MediaType string `json:"media_type"`
	Data      []byte `json:"data"`
}

func (anthropicFormat) path() string { return "messages" }

func (anthropicFormat) authorize(header http.Header, key string) {
	header.Set("Anthropic-Version", "2023-06-01")
	if key != "" {
		header.Set("X-Api-Key", key)
	}
}

func (anthropicFormat) announce(header http.Header, d dialect) {
	if d.sendsBlockBinding() {
		header.Set("Anthropic-Beta", strings.Join(append(header.Values("Anthropic-Beta"), bindingBeta), ","))
	}
}

func (anthropicFormat) envelope(req *Request, d dialect) any {
	cached := ephemeral
	if d.has(noCacheControl) {
		cached = cacheControl{}
	}
	out := &anthropicRequest{Model: req.Model.Name, Stream: true, MaxTokens: cmp.Or(req.Model.MaxOutputTokens, 16_000), CacheControl: cached}
	for _, t := range req.Tools {
		out.Tools = append(out.Tools, anthropicTool{t.Name, t.Description, t.schema()})
	}
	if req.Search != NoSearch {
		out.Tools = append(out.Tools, anthropicSearch{"web_search_20250305", "web_search", maxSearches})
	}
	// This mark lets a new or compacted thread reuse the tools and instructions.
	if instructions := req.instructions(!d.has(noNativeSchema)); !blank(instructions) {
		out.System = []anthropicBlock{{Type: "text", Text: instructions, CacheControl: cached}}
	}
	switch {
	case !req.reasons():
	case req.Model.Thinking == thread.Budgeted:
		out.Thinking = anthropicThinking{Type: "enabled", BudgetTokens: max(1024, min(thinkingBudget(req.Effort), out.MaxTokens/2))}
	default:
		out.Thinking = anthropicThinking{Type: "adaptive", Display: "summarized"}
		out.OutputConfig.Effort = req.Effort
	}
	// The tools change when an MCP server starts, and earlier thinking would then be refused.
	if req.reasons() && d.sendsBlockBinding() {
		out.Thinking.BlockBinding.OnMismatch = "drop_block"
	}
	if len(req.OutputSchema) > 0 && !d.has(noNativeSchema) {
		out.OutputConfig.Format.Type, out.OutputConfig.Format.Schema = "json_schema", req.OutputSchema
	}
	return out
}

func thinkingBudget(effort string) int {
	switch effort {
	case "minimal", "low":
		return 2_000
	case "medium":
		return 8_000
	}
	return 32_000
}

func (anthropicFormat) prompt(results, said []*Entry, _ dialect) []any {
	message := &anthropicMessage{Role: "user"}
	for _, e := range results {
		block := anthropicBlock{Type: "tool_result", ToolUseID: anthropicCallID(e), IsError: e.Failed, Content: e.output()}
		if len(e.Images) > 0 {
			block.Content = anthropicInput(e)
		}
		message.Content = append(message.Content, block)
	}
	for _, e := range said {
		message.Content = append(message.Content, anthropicInput(e)...)
	}
	return []any{message}
}

func anthropicInput(e *Entry) (blocks []anthropicBlock) {
	if !blank(e.Text) {
		blocks = append(blocks, anthropicBlock{Type: "text", Text: e.Text})
	}
	for _, image := range e.Images {
		blocks = append(blocks, anthropicBlock{Type: "image", Source: &imageSource{"base64", image.MIMEType, image.Data}})
	}
	return blocks
}

func (anthropicFormat) reply(run []*Entry, _ dialect) []any {
	message := &anthropicMessage{Role: "assistant"}
	for _, e := range run {
		block := anthropicBlock{Type: "text", Text: e.Text}
		switch e.Kind {
		case Reasoning:
			if block = state[anthropicBlock](e); block.Type == "thinking" {
				block.Thinking = &e.Text
			}
		case Call:
			block = anthropicBlock{Type: "tool_use", ID: anthropicCallID(e), Name: e.Name, Input: e.arguments()}
		}
		message.Content = append(message.Content, block)
	}
	return []any{message}
}

func anthropicCallID(e *Entry) string { return fitID(e.CallID, plainName(e.CallID)) }

type anthropicEvent struct {
	Type  string         `json:"type"`
	Index int            `json:"index"`
	Block jsontext.Value `json:"content_block"`
	Delta struct {
		Text        string `json:"text"`
		Thinking    string `json:"thinking"`
		Signature   string `json:"signature"`
		PartialJSON string `json:"partial_json"`
		StopReason  string `json:"stop_reason"`
		StopDetails struct {
			Category    string `json:"category"`
			Explanation string `json:"explanation"`
		} `json:"stop_details"`
	} `json:"delta"`
	Message struct {
		Usage anthropicUsage `json:"usage"`
	} `json:"message"`
	Usage anthropicUsage `json:"usage"`
	Error any            `json:"error"`
}

// anthropicUsage is cumulative, and each event may leave any count out.
type anthropicUsage struct {
	Uncached   int `json:"input_tokens"`
	CacheWrite int `json:"cache_creation_input_tokens"`
	CacheRead  int `json:"cache_read_input_tokens"`
	Output     int `json:"output_tokens"`
}

type anthropicReader struct {
	into       *draft
	options    json.Options
	event      anthropicEvent
	usage      anthropicUsage
	blocks     map[int]*part
	signatures map[int]string
}

func (anthropicFormat) reader(into *draft) func([]byte) error {
	return (&anthropicReader{into: into, options: lenient(), blocks: map[int]*part{}, signatures: map[int]string{}}).take
}

func (r *anthropicReader) take(data []byte) error {
	r.event = anthropicEvent{}
	event := &r.event
	err := json.Unmarshal(data, event, r.options)
	switch event.Type {
	case "message_start":
		r.count(event.Message.Usage)
	case "content_block_start":
		return errors.Join(err, r.start(event.Index, event.Block))
	case "content_block_delta":
		if block := r.blocks[event.Index]; block != nil {
			r.into.extend(block, event.Delta.Text+event.Delta.Thinking+event.Delta.PartialJSON)
			r.signatures[event.Index] += event.Delta.Signature
		}
	case "message_delta":
		r.count(event.Usage)
		return cmp.Or(err, r.stop())
	case "message_stop":
		r.into.over = true
	case "error", "":
		if event.Error != nil {
			return streamFault(data)
		}
	default:
		return nil // an unknown event may use our members' names for anything
	}
	return err
}

// stop returns a fault unless the reply may be used.
func (r *anthropicReader) stop() error {
	switch delta := r.event.Delta; delta.StopReason {
	case "", "end_turn", "tool_use", "stop_sequence":
	case "pause_turn": // a long search, whose pages so far will do
		if !r.into.Searched {
			return stoppedEarly(delta.StopReason)
		}
	case "max_tokens":
		r.into.Truncated = true
	case "model_context_window_exceeded":
		return &fault{message: "the reply ran into the end of the context window"}
	case "refusal":
		f := filtered()
		if why := cmp.Or(delta.StopDetails.Explanation, delta.StopDetails.Category); why != "" {
			f.message += ": " + why
		}
		return f
	case "schema_enforcement_failed":
		return &fault{message: "the reply did not match its schema, and was discarded"}
	default:
		return stoppedEarly(delta.StopReason)
	}
	return nil
}

func (r *anthropicReader) start(index int, data jsontext.Value) error {
	var block anthropicBlock
	err := json.Unmarshal(data, &block, r.options)
	var p *part
	switch block.Type {
	case "text":
		p = r.into.add(Entry{Kind: Assistant})
		r.into.extend(p, block.Text)
	case "thinking":
		p = r.into.add(Entry{Kind: Reasoning})
		r.into.extend(p, *cmp.Or(block.Thinking, new("")))
		p.seal = func(e *Entry) {
			signature := *cmp.Or(block.Signature, new("")) + r.signatures[index]
			e.Opaque = opaque(anthropicBlock{Type: block.Type, Signature: &signature})
		}
	case "redacted_thinking":
		p = r.into.add(Entry{Kind: Reasoning, Opaque: opaque(block)})
	case "web_search_tool_result":
		noteAnthropicSearch(r.into, data)
	case "tool_use":
		p = r.into.add(Entry{Kind: Call, CallID: block.ID, Name: block.Name})
		if input := string(block.Input); input != "{}" { // a gateway may send it whole, without deltas
			p.seal = func(e *Entry) { e.Text = cmp.Or(e.Text, input) }
		}
	default:
		err = nil
	}
	r.blocks[index] = p
	return err
}

func (r *anthropicReader) count(u anthropicUsage) {
	r.usage = anthropicUsage{
		cmp.Or(u.Uncached, r.usage.Uncached), cmp.Or(u.CacheWrite, r.usage.CacheWrite),
		cmp.Or(u.CacheRead, r.usage.CacheRead), cmp.Or(u.Output, r.usage.Output),
	}
	r.into.Usage = thread.Usage{
		Input:       r.usage.Uncached + r.usage.CacheWrite + r.usage.CacheRead,
		CachedInput: r.usage.CacheRead, CacheWrite: r.usage.CacheWrite, Output: r.usage.Output,
	}
}
