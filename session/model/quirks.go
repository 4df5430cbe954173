package model

// Quirks are the ways in which a request must depart from its plain format.
// They come from a provider's preset, from a model's family, and from refusals.
// The formats ask for a quirk, and never for a vendor's name.
type quirks uint16

const (
	// freeformTools: the model was trained to give some tools raw text in place of JSON.
	freeformTools quirks = 1 << iota
	// cacheOnRequest: nothing is cached without cache_control, through a gateway too.
	cacheOnRequest
	// boundThinking: thinking is valid only after the tools and messages that it first followed.
	boundThinking
	// takesCacheKey: the server's Chat Completions knows prompt_cache_key.
	takesCacheKey
	// strictRoles: a user's message cannot follow a tool's.
	strictRoles
	// shortCallIDs: a call's id is exactly nine letters or digits.
	shortCallIDs
	// signedCalls: the first call of each reply needs a thought signature.
	signedCalls
	// reasoningContent: each reply needs reasoning_content, even if it is empty.
	reasoningContent

	// Each of these is a part of the request that the server does not take.
	noSummaries
	noNativeSchema
	noMaxTokens // it wants max_completion_tokens
	noStreamOptions
	noCacheControl
	noBlockBinding
	noCustomTools
	noReasoning // in Chat Completions, not even what it wrote itself
)

func (q quirks) has(quirk quirks) bool { return q&quirk != 0 }

func (q quirks) sendsFreeform() bool     { return q.has(freeformTools) && !q.has(noCustomTools) }
func (q quirks) sendsBlockBinding() bool { return q.has(boundThinking) && !q.has(noBlockBinding) }

// gatewayCache is the cache_control of a format that has none of its own.
func (q quirks) gatewayCache() cacheControl {
	if q.has(cacheOnRequest) && !q.has(noCacheControl) {
		return ephemeral
	}
	return cacheControl{}
}

// lessons tell which quirk a refusal shows. Servers word refusals as they like,
// so the clues are names of members and single words. Where a clue is common,
// the request must also hold what the quirk would change.
var lessons = []struct {
	quirk   quirks
	wireAPI string // "" for any
	clues   []string
	applies func(*Request) bool
}{
	{noSummaries, Responses, []string{"reasoning.summary", "reasoning summar"}, nil},
	{reasoningContent, Chat, []string{"reasoning_content"}, nil},
	{noMaxTokens, Chat, []string{"max_completion_tokens"}, nil},
	{noStreamOptions, Chat, []string{"stream_options", "include_usage"}, nil},
	{noCacheControl, "", []string{"cache_control"}, nil},
	{noBlockBinding, Anthropic, []string{"block_binding", "anthropic-beta", "beta flag", bindingBeta}, nil},
	{noNativeSchema, "", []string{"schema"}, func(r *Request) bool { return len(r.OutputSchema) > 0 }},
	{noCustomTools, Responses, []string{"custom", "tool type", "type of tool", "'function'", `"function"`}, offersFreeform},
	{signedCalls, Chat, []string{"thought_signature", "thought signature"}, nil},
	{shortCallIDs, Chat, []string{"length of 9", "length 9", "9 char", "{9}"}, nil},
	{strictRoles, Chat, []string{"role", "alternat", "order", "after", "follow"}, speaksAfterResult},
}

// lesson returns a quirk that a refusal shows and q lacks, or 0.
func (q quirks) lesson(refusal string, f format, req *Request) quirks {
	for _, l := range lessons {
		if !q.has(l.quirk) && (l.wireAPI == "" || formatOf(l.wireAPI) == f) &&
			mentions(refusal, l.clues...) && (l.applies == nil || l.applies(req)) {
			return l.quirk
		}
	}
	return 0
}

func offersFreeform(r *Request) bool { return familyOf(r.Model.Name).quirks.has(freeformTools) }

// speaksAfterResult reports whether Chat Completions would have a user's message straight after a tool's.
func speaksAfterResult(r *Request) bool {
	for i, e := range r.History {
		if e.Kind == Result && len(e.Images) > 0 || i > 0 && r.History[i-1].Kind == Result && (e.Kind == User || e.Kind == Context) {
			return true
		}
	}
	return false
}
