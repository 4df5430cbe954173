//go:build faults

package faults

import (
	"fmt"
	"strings"
	"testing"

	"github.com/go-json-experiment/json/jsontext"

	"agent-sidecar/editors/harness/editortest"
	"agent-sidecar/editors/harness/stage"
	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/testrig"
	"agent-sidecar/internal/thread"
	"agent-sidecar/session/model/scripted"
)

// lastByte ends a text, to show whether all of it came through.
const lastByte = "x!"

func TestLimitsOfGuidance(t *testing.T) {
	const (
		skills = ".agents/skills/"
		front  = "---\ndescription: found\n---\n"
		listed = "- a (on local): found"
	)
	skill := func(folder, text string) setup { return setup{files: stage.Files{skills + folder + "/SKILL.md": text}} }
	tryLimits(t, []limit{
		{name: "AGENTS.md", edge: 32 * kiB, accepted: lastByte, refusal: "cut to 32768 of its", try: func(t *testing.T, n int) string {
			return setup{files: stage.Files{"AGENTS.md": padded("", lastByte, n)}}.play(t)
		}},
		{name: "an AGENTS.md that is not held", past: endless, refusal: "project_doc_max_bytes", try: func(t *testing.T, n int) string {
			return setup{files: stage.Files{"AGENTS.md": filled(miB)}, sizes: map[string]int{"AGENTS.md": n}}.play(t)
		}},
		{name: "a skill", edge: 256 * kiB, accepted: lastByte, refusal: "256 KiB", try: func(t *testing.T, n int) string {
			return skill("a", padded(front, lastByte, n)).play(t, scripted.Use("load_skill", object{"name": "a"}))
		}},
		{name: "front matter", edge: 8 * kiB, accepted: listed, refusal: "8 KiB of front matter", try: func(t *testing.T, n int) string {
			return skill("a", padded("---\ndescription: found\n#", "\n---", n)+"\nbody").play(t)
		}},
		{name: "a description", edge: 1024, accepted: lastByte, refusal: ": " + filled(1024) + "…", try: func(t *testing.T, n int) string {
			return skill("a", "---\ndescription: "+padded("", lastByte, n)+"\n---\n").play(t)
		}},
		{name: "a skill's depth", edge: 3, accepted: "ok true", refusal: "ok false", try: func(t *testing.T, n int) string {
			return outcome(strings.Contains(skill(strings.Repeat("d/", n-1)+"a", front).play(t), listed), nil)
		}},
		{name: "entries beside skills", edge: 5000, accepted: "ok true", refusal: "more than 5000 entries", try: func(t *testing.T, n int) string {
			ed := skill("a", front).editor(t)
			crowd(t, ed.Path(skills), n-2)
			told := send(ed, thread.Update{}, editortest.Text("go")...)
			return told + outcome(strings.Contains(told, listed) && !strings.Contains(told, "stopped: "), nil)
		}},
		{name: "all descriptions", edge: 32 * kiB, accepted: lastByte, refusal: "limit of 32 KiB", try: func(t *testing.T, n int) string {
			s := skill("z", "---\ndescription: "+padded("", lastByte, n-63*512)+"\n---\n")
			for i := range 63 {
				s.files[fmt.Sprint(skills, i, "/SKILL.md")] = "---\ndescription: " + filled(512) + "\n---\n"
			}
			return s.play(t)
		}},
	})
}

func TestLimitsOfAUsersMessage(t *testing.T) {
	attach := func(t *testing.T, part thread.Input) string { return send(setup{}.editor(t), thread.Update{}, part) }
	withSchema := func(t *testing.T, schema string) string {
		ed := setup{}.editor(t)
		ed.Model.Play(scripted.Say("{}"))
		return send(ed, thread.Update{OutputSchema: jsontext.Value(schema)}, editortest.Text("go")...)
	}
	deepSchema := func(t *testing.T, n int) string {
		return withSchema(t, padded(strings.Repeat(`{"items":`, n-1)+`{"title":"`, `"`+strings.Repeat("}", n), miB))
	}
	tryLimits(t, []limit{
		{name: "mentions", edge: 32, accepted: lastByte, refusal: "first 32 words", try: func(t *testing.T, n int) string {
			ed := setup{files: stage.Files{fmt.Sprint("f", n): lastByte}}.editor(t)
			return send(ed, thread.Update{}, editortest.Text(numbered("@f%d ", n))...)
		}},
		{name: "a file", edge: 256 * kiB, accepted: lastByte, refusal: "[the first 262144 of 262145 bytes]", try: func(t *testing.T, n int) string {
			ed := setup{files: stage.Files{"a": padded("", lastByte, n)}}.editor(t)
			return send(ed, thread.Update{}, thread.Input{Type: thread.FileInput, URI: machine.Path(ed.Path("a"))})
		}},
		{name: "a selection", edge: 256 * kiB, accepted: filled(256 * kiB), refusal: oneByteCut, try: func(t *testing.T, n int) string {
			return attach(t, thread.Input{Type: thread.SelectionInput, URI: "/a", Text: filled(n)})
		}},
		{name: "diagnostics", edge: 256 * kiB, accepted: filled(200 * kiB), refusal: oneByteCut, try: func(t *testing.T, n int) string {
			return attach(t, thread.Input{Type: thread.DiagnosticsInput, Diagnostics: problems("/a", filled(n-len("/a:1: error: ")))})
		}},
		{name: "an image", edge: imageEdge, accepted: completed, refusal: "limit of 20 MiB", try: func(t *testing.T, n int) string {
			return attach(t, thread.Input{Type: thread.ImageInput, Data: []byte(padded(testrig.Pixel, "", n))})
		}},
		{name: "a mentioned image", edge: imageEdge, accepted: "saw 1 images", refusal: "limit of 20 MiB", try: func(t *testing.T, n int) string {
			ed := setup{files: stage.Files{"a": testrig.Pixel}, sizes: map[string]int{"a": n}}.editor(t)
			return send(ed, thread.Update{}, editortest.Text("@a")...) + imagesSeen(ed)
		}},
		{name: "a schema", edge: miB, accepted: completed, refusal: "1 MiB", try: func(t *testing.T, n int) string {
			return withSchema(t, padded(`{"title":"`, `"}`, n))
		}},
		{name: "a schema's nesting", edge: 64, accepted: completed, refusal: "limit of 64", try: deepSchema},
		{name: "a schema of brackets", past: 9000, refusal: "limit of 64", try: deepSchema},
	})
}
