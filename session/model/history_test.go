package model_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"agent-sidecar/session/model"
	"agent-sidecar/session/model/scripted"
)

func reasonedCall(reasoning string) scripted.Reply {
	return scripted.Reply{Reasoning: []string{reasoning}, Calls: []scripted.Call{{Name: "a", Arguments: "{}"}}}
}

func TestReasoningGoesBackOnlyToItsOrigin(t *testing.T) {
	eachFormat(t, func(t *testing.T, wireAPI string) {
		server, other := serve(t, reasonedCall("private")), serve(t)
		server.Otherwise(scripted.Say("ok"))
		other.Otherwise(scripted.Say("ok"))
		keyed := server.Provider(wireAPI)
		keyed.EnvKey = "KEY"
		c := begin(t, keyed, "KEY", "the-first-account")
		c.step()

		replayed := func(s *scripted.Server, client model.Client, name string) []string {
			c.client, c.Model.Name = client, name
			c.step()
			c.say("more")
			requests := s.Requests()
			assert.Equal(t, []string{"ran a"}, requests[len(requests)-1].Results())
			return requests[len(requests)-1].Texts(model.Reasoning)
		}
		first := c.client
		assert.Empty(t, replayed(server, first, "another-model"))
		assert.Empty(t, replayed(server, connect(t, keyed, "KEY", "the-second-account"), "m"))
		for _, format := range formats {
			assert.Empty(t, replayed(other, connect(t, other.Provider(format)), "m"))
		}
		assert.Equal(t, []string{"private"}, replayed(server, first, "m"))
	})
}

func TestImagesReachTheModel(t *testing.T) {
	eachFormat(t, func(t *testing.T, wireAPI string) {
		server := serve(t, scripted.Use("view_image", struct{}{}), scripted.Say("a cat"))
		c := begin(t, server.Provider(wireAPI))
		pasted, viewed := model.Image{MIMEType: "image/png", Data: []byte("\x89PNG")}, model.Image{MIMEType: "image/jpeg", Data: []byte("\xff\xd8")}
		c.History = []*model.Entry{{Kind: model.User, Images: []model.Image{pasted}}}
		c.step()
		c.History[2] = &model.Entry{Kind: model.Result, CallID: c.History[1].CallID, Images: []model.Image{viewed}}
		c.step()

		var images []model.Image
		for _, e := range server.Requests()[1].History {
			images = append(images, e.Images...)
		}
		assert.Equal(t, []model.Image{pasted, viewed}, images)
	})
}

func TestAnyHistoryIsAcceptedByEveryFormat(t *testing.T) {
	longID := strings.Repeat("functions.a:0", 6)
	eachFormat(t, func(t *testing.T, wireAPI string) {
		server := serve(t, scripted.Say("ok"))
		c := begin(t, server.Provider(wireAPI))
		c.History = append(c.History,
			&model.Entry{Kind: model.Assistant, Text: " \n"},
			&model.Entry{Kind: model.Context, Text: "bad byte \xff"},
			&model.Entry{Kind: model.Call, CallID: longID, Name: "a", Text: `{"cut": "of`},
			&model.Entry{Kind: model.Call, CallID: "2", Name: "apply_patch", Text: "*** Begin", Freeform: true},
			&model.Entry{Kind: model.Result, CallID: longID, Failed: true},
			&model.Entry{Kind: model.Result, CallID: "2", Text: "patched", Freeform: true},
			&model.Entry{Kind: model.User},
		)
		c.step()

		request, patch := server.Requests()[0], `{"input":"*** Begin"}`
		assert.Equal(t, []string{`{"invalid_arguments":"{\"cut\": \"of"}`, patch}, request.Texts(model.Call))
		assert.Equal(t, []string{"(no output)", "patched"}, request.Results())
		assert.Contains(t, request.Text(), "bad byte \uFFFD")
	})
}

func TestCallsAreMendedButNeverCompleted(t *testing.T) {
	eachFormat(t, func(t *testing.T, wireAPI string) {
		server := serve(t,
			scripted.Reply{Calls: []scripted.Call{{ID: "same", Name: "a"}, {ID: "same", Name: "b.c", Arguments: `{"x":`}}},
			scripted.Reply{Calls: []scripted.Call{{ID: "same", Name: "a"}}, Truncated: true},
			scripted.Reply{Reasoning: []string{"only a thought"}, Text: []string{"\n"}},
			scripted.Say("ok"),
		)
		c := begin(t, server.Provider(wireAPI))
		assert.Equal(t, []string{"call a {}", `call invalid_tool_name {"x":`}, outline(c.step().Entries))
		cutOff := c.step()
		assert.Equal(t, []string{"call a"}, outline(cutOff.Entries))
		assert.True(t, cutOff.Truncated)
		assert.Empty(t, c.step().Entries)
		c.say("and?")
		c.step() // the server refuses repeated ids, and reasoning that led to nothing
	})
}

func TestTheOutputSchemaIsNativeWhereItCanBe(t *testing.T) {
	const schema = `{"type":"object"}`
	eachFormat(t, func(t *testing.T, wireAPI string) {
		server := serve(t, scripted.Say("{}"), scripted.Say("{}"))
		c := begin(t, server.Provider(wireAPI))
		c.OutputSchema = jsontext.Value(schema)
		c.step()
		c.say("again")
		c.Tools = []model.Tool{{Name: "a"}}
		c.step()

		requests := server.Requests()
		assert.JSONEq(t, schema, string(requests[0].OutputSchema))
		assert.Equal(t, wireAPI != model.Chat, requests[1].OutputSchema != nil)
		assert.Equal(t, wireAPI == model.Chat, strings.Contains(requests[1].Instructions, schema))
	})
}

func TestARefusedPartIsLeftOutFromThenOn(t *testing.T) {
	for _, tc := range []struct{ wireAPI, complaint, part string }{
		{model.Responses, "Your organization must be verified to generate reasoning summaries.", `"summary":"auto"`},
		{model.Responses, "The encrypted content for item rs_1 could not be verified.", "sealed-"},
		{model.Responses, "Invalid schema for response_format 'answer'", "json_schema"},
		{model.Chat, "image input is not supported", "image_url"},
		{model.Chat, "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead.", `"max_tokens"`},
		{model.Anthropic, "Invalid `signature` in `thinking` block", "sealed-"},
	} {
		t.Run(tc.complaint, func(t *testing.T) {
			server := serve(t, scripted.Reply{Reasoning: []string{"hm"}, Text: []string{"one"}})
			c := begin(t, server.Provider(tc.wireAPI))
			c.Effort, c.OutputSchema, c.Model.MaxOutputTokens = "low", jsontext.Value(`{}`), 4000
			c.History[0].Images = []model.Image{{MIMEType: "image/png", Data: []byte("x")}}
			c.step()
			refusal := scripted.Reply{Status: 400, Message: tc.complaint}
			server.Play(refusal, scripted.Say("two"), refusal)
			c.say("more")
			c.step()
			require.Len(t, c.retries, 1)
			assert.ErrorContains(t, c.retries[0].Cause, tc.complaint)

			c.say("more")
			_, err := c.try()
			assert.ErrorContains(t, err, tc.complaint, "there is nothing more to give up")
			var had []bool
			for _, request := range server.Requests()[1:] {
				had = append(had, strings.Contains(string(request.Body), tc.part))
			}
			assert.Equal(t, []bool{true, false, false}, had)
		})
	}
}

func TestAnImageThatIsRefusedInTheStreamIsLeftOut(t *testing.T) {
	c, sent := replay(t, model.Responses, sse(`{"type":"response.failed","response":{"error":{"code":"image_too_small","message":"Too small."}}}`))
	c.History[0].Images = []model.Image{{MIMEType: "image/png", Data: []byte("x")}}
	_, err := c.try()
	require.ErrorContains(t, err, "Too small.")
	assert.Len(t, c.retries, 1)
	assert.NotContains(t, sent(), "input_image")
}

func TestRolesAlternateAfterAReplyThatOnlyReasoned(t *testing.T) {
	server := serve(t, scripted.Reply{Reasoning: []string{"hm"}, Truncated: true}, scripted.Say("ok"))
	c := begin(t, server.Provider(model.Chat))
	c.step()
	c.say("again")
	c.step()
	assert.Equal(t, []string{"hello\n\nagain"}, server.Requests()[1].Texts(model.User))
}

func TestAFaultThatIsNotAboutTheRequestCostsItNothing(t *testing.T) {
	busy := scripted.Fail(503)
	busy.Message = "the container image is starting"
	server := serve(t, busy, scripted.Say("ok"))
	c := begin(t, server.Provider(""))
	c.History[0].Images = []model.Image{{MIMEType: "image/png", Data: []byte("x")}}
	c.step()
	assert.Len(t, server.Requests()[1].History[0].Images, 1)
}

func TestAServerThatAsksForReasoningContentGetsIt(t *testing.T) {
	server := serve(t, scripted.Use("a", struct{}{}), scripted.Reply{Status: 400, Message: "Missing `reasoning_content` field"}, scripted.Say("ok"))
	c := begin(t, server.Provider(model.Chat))
	c.step()
	c.step()
	assert.NotContains(t, string(server.Requests()[1].Body), "reasoning_content")
	assert.Contains(t, string(server.Requests()[2].Body), `"reasoning_content":""`)
}

// drawHistory makes a sound history, in which each entry's text is its own.
func drawHistory(t *rapid.T) []*model.Entry {
	history := []*model.Entry{{Kind: model.User, Text: "start"}}
	add := func(kind model.Kind, callID string) {
		history = append(history, &model.Entry{Kind: kind, CallID: callID, Name: "a", Text: fmt.Sprintf(`{"n":%d}`, len(history))})
	}
	for step, calls := range rapid.SliceOfN(rapid.IntRange(0, 3), 0, 5).Draw(t, "calls") {
		add(model.Assistant, "")
		for _, kind := range []model.Kind{model.Call, model.Result} {
			for i := range calls {
				add(kind, fmt.Sprint("c", step, i))
			}
		}
		for range rapid.IntRange(1-min(calls, 1), 2).Draw(t, "messages") {
			add(model.User, "")
		}
	}
	return history
}

func TestAMendedHistoryIsAcceptedAndLosesNoMore(t *testing.T) {
	server := serve(t)
	server.Otherwise(scripted.Say("ok"))
	rapid.Check(t, func(rt *rapid.T) {
		history := drawHistory(rt)
		assert.Equal(rt, history, model.Mend(history))
		var left []*model.Entry
		for _, e := range history {
			if rapid.IntRange(0, 3).Draw(rt, "keep") > 0 {
				left = append(left, e)
			}
		}
		c := begin(t, server.Provider(rapid.SampledFrom(formats).Draw(rt, "format")))
		c.History = model.Mend(left)
		c.say("go on")
		_, err := c.try()
		require.NoError(rt, err)
		requests := server.Requests()
		for _, e := range left {
			assert.Contains(rt, requests[len(requests)-1].Text(), e.Text)
		}
	})
}

func TestAMemoChangesNoRequest(t *testing.T) {
	server := serve(t)
	server.Otherwise(scripted.Say("ok"))
	rapid.Check(t, func(rt *rapid.T) {
		c := begin(t, server.Provider(rapid.SampledFrom(formats).Draw(rt, "format")))
		memo, history := c.Memo, drawHistory(rt)
		for range 4 { // it grows, shrinks and changes at its end
			prefix := model.Mend(history[:rapid.IntRange(1, len(history)).Draw(rt, "length")])
			if prefix[len(prefix)-1].FromModel() {
				prefix = append(prefix, &model.Entry{Kind: model.User, Text: "go on"})
			}
			for _, c.Memo = range []*model.Memo{memo, nil} {
				c.History = prefix
				_, err := c.try()
				require.NoError(rt, err)
			}
			requests := server.Requests()
			require.Equal(rt, string(requests[len(requests)-1].Body), string(requests[len(requests)-2].Body))
		}
	})
}
