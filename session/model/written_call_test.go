package model_test

import (
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agent-sidecar/session/model"
)

const (
	fence   = "```"
	jsonRun = `{"name": "run", "arguments": {"cmd":"ls"}}`
	xmlRun  = "<function=run>\n<parameter=cmd>\nls\n</parameter>\n</function>"
)

func callsIn(text string, history ...*model.Entry) ([]string, error) {
	calls, err := model.CallsIn(text, &model.Request{Tools: []model.Tool{{Name: "run"}, {Name: "apply_patch"}}, History: history})
	return outline(calls), err
}

func TestATextOfNothingButCallsIsThoseCalls(t *testing.T) {
	for text, count := range map[string]int{
		jsonRun: 1,
		fence + "json\r\n" + jsonRun + "\r\n" + fence + "\n":               1,
		"<tool_call>\n" + jsonRun + "\n</tool_call>":                       1,
		"<tool_call>" + jsonRun:                                            1,
		"<tool_call>[" + jsonRun + "," + jsonRun + "]</tool_call>":         2,
		strings.Repeat("<tool_call>\n"+xmlRun+"\n</tool_call>\n", 2):       2,
		`[TOOL_CALLS]run[ARGS]{"cmd":"ls"}`:                                1,
		`<|python_tag|>{"name": "run", "parameters": {"cmd":"ls"}}`:        1,
		`<function=run>{"cmd":"ls"}</function>`:                            1,
		`{"name": "run", "arguments": "{\"cmd\":\"ls\"}"}`:                 1,
		`<invoke name="run"><parameter name="cmd">ls</parameter></invoke>`: 1,
	} {
		calls, err := callsIn(text)
		require.NoError(t, err, text)
		if assert.Len(t, calls, count, text) {
			assert.Equal(t, `call run {"cmd":"ls"}`, calls[count-1], text)
		}
	}
}

func TestACallInDoubtIsNotRun(t *testing.T) {
	for _, text := range []string{
		"I will look.\n<tool_call>\n" + jsonRun + "\n</tool_call>",
		"I will look. <tool_call>" + xmlRun + "</tool_call>",
		jsonRun + "\nThat printed a.txt.",
		`<tool_call>{"name": "run", "arguments": {"cmd": "ls"</tool_call>`,
		`<tool_call>{"name": "teleport", "arguments": {}}</tool_call>`,
		"<function=run><parameter=cmd>ls</parameter><parameter=cmd>rm</parameter></function>",
		`run(cmd="ls")`,
		`{"name": "run", "cmd": "ls"}`,
		"I will look.\n<tool_call>\n    " + jsonRun + "\n</tool_call>",
		`<|tool_calls_section_begin|><|tool_call_begin|>functions.run:0<|tool_call_argument_begin|>{"cmd":"ls"}`,
		`Now <｜DSML｜invoke name="run">`,
		"<|tool_call>call:run{cmd:ls}<tool_call|>",
		"<run>\n<cmd>ls</cmd>\n</run>",
		`{"type": "function", "function": ` + jsonRun + "}",
		"I will fix it.\n*** Begin Patch\n*** Delete File: a\n*** End Patch",
	} {
		calls, err := callsIn(text)
		assert.ErrorIs(t, err, model.ErrCallAsText, text)
		assert.Empty(t, calls, text)
	}
	for _, shown := range []string{
		"     7\t" + strings.ReplaceAll(xmlRun, "\n", "\n     8\t"), "Repeat " + jsonRun,
		`{"arguments": {"cmd": "ls"}, "name": "run"}`, `{"name": "run", "type": "function", "arguments": {"cmd": "ls"}}`,
	} {
		_, err := callsIn(jsonRun, &model.Entry{Kind: model.Result, Text: shown})
		assert.ErrorIs(t, err, model.ErrCallAsText, "it may be quoting %s", shown)
	}
	calls, _ := callsIn(jsonRun, &model.Entry{Kind: model.User, Text: "run ls"}, &model.Entry{Kind: model.Assistant, Text: jsonRun})
	assert.Len(t, calls, 1, "neither a request nor the model's own earlier try is a source to quote")
}

func TestAFencedCallRunsOnlyForAModelThatMakesNoRealOnes(t *testing.T) {
	const fenced = fence + "json\n" + jsonRun + "\n" + fence
	req := &model.Request{Tools: []model.Tool{{Name: "run"}}}
	for range 2 {
		calls, err := model.CallsIn(fenced, req)
		require.NoError(t, err)
		require.Len(t, calls, 1)
		req.History = calls
	}
	_, err := callsIn(fenced, &model.Entry{Kind: model.Call, CallID: "call_1"})
	assert.ErrorIs(t, err, model.ErrCallAsText)

	req.Model.Name = "claude-sonnet-5-6"
	_, err = model.CallsIn(fenced, req)
	assert.ErrorIs(t, err, model.ErrCallAsText)
}

func TestACallGoesBackAsItWasUnderstood(t *testing.T) {
	c, sent := replay(t, model.Chat, chatDeltas("stop",
		`{"tool_calls":[{"function":{"name":"functions.run<|channel|>commentary","arguments":"`+fence+`{\"a\":1}`+fence+`"}}]}`))
	c.step()
	c.step()
	assert.Contains(t, sent(), `{"name":"run","arguments":"{\"a\":1}"}`)
}

func TestAQuotedCallIsAnAnswer(t *testing.T) {
	for _, text := range []string{
		"The file holds:\n" + fence + "\n<tool_call>" + jsonRun + "</tool_call>\n" + fence,
		"Qwen writes `<tool_call>" + jsonRun + "</tool_call>`.",
		"It says:\n> <tool_call>" + jsonRun + "</tool_call>",
		fence + "\n" + jsonRun + "\n" + fence + "\nis one way, and another is\n" + fence + "\n" + xmlRun + "\n" + fence,
		"I can run it, if you wrap it in <tool_call> tags.",
		`{"name": "Ada", "arguments": {}}`,
		"It has:\n\n    " + jsonRun,
		"It would be:\n" + fence + "\n*** Begin Patch\n*** End Patch\n" + fence,
		`run(cmd="ls") fails, so I changed it.`,
		fence + "css\nrun { display: none }\n" + fence,
		"run",
	} {
		calls, err := callsIn(text)
		assert.NoError(t, err, text)
		assert.Empty(t, calls, text)
	}
}

func TestThinkTagsAreReasoningWhereverTheStreamIsCut(t *testing.T) {
	for text, want := range map[string][2]string{
		"\n<think>a < b</think>\n\nok":  {"a < b", "ok"},
		"[THINK]hm[/THINK]ok":           {"hm", "ok"},
		"<thin ice":                     {"", "<thin ice"},
		"Use <think>x</think> for that": {"", "Use <think>x</think> for that"},
	} {
		for _, size := range []int{1, 4, len(text)} {
			var deltas []string
			for i := 0; i < len(text); i += size {
				deltas = append(deltas, `{"content":`+strconv.Quote(text[i:min(i+size, len(text))])+`}`)
			}
			c, _ := replay(t, model.Chat, chatDeltas("stop", deltas...))
			entries := c.step().Entries
			assert.Equal(t, want[1], entries[len(entries)-1].Text)
			assert.Equal(t, want, [2]string{c.shown[model.Reasoning], c.shown[model.Assistant]})
		}
	}
	c, sent := replay(t, model.Chat, chatDeltas("stop", `{"content":"pondering\n</think>\n\nok"}`))
	assert.Equal(t, []string{"reasoning pondering", "assistant ok"}, outline(c.step().Entries), "the template wrote the opening tag")
	c.say("more")
	c.step()
	assert.NotContains(t, sent(), "pondering")
}

func TestChatContentMayComeInParts(t *testing.T) {
	c, _ := replay(t, model.Chat, chatDeltas("stop", `{"content":null}`,
		`{"content":[{"type":"thinking","thinking":[{"type":"text","text":"hm"}]},{"type":"text","text":"o"}]}`, `{"content":"k"}`))
	assert.Equal(t, []string{"reasoning hm", "assistant ok"}, outline(c.step().Entries))
}

func TestAnUnknownFinishReasonIsNoAnswer(t *testing.T) {
	c, _ := replay(t, model.Chat, chatDeltas("out_of_coal", `{"content":"The fix is"}`))
	_, err := c.try()
	assert.ErrorContains(t, err, `stopped early, with the reason "out_of_coal"`)

	c, _ = replay(t, model.Chat, chatDeltas("STOP", `{"content":"ok"}`))
	assert.Equal(t, []string{"assistant ok"}, outline(c.step().Entries))
}
