package session

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"agent-sidecar/envs"
	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/patch"
	"agent-sidecar/internal/termtext"
	"agent-sidecar/internal/thread"
	"agent-sidecar/session/history"
	"agent-sidecar/session/model"
	"agent-sidecar/session/picture"
	"agent-sidecar/session/tool"
)

const (
	// maxAttachment is how much of an attached file or selection the model is given.
	maxAttachment = 256 << 10
	// firstRead is how much of an attached file is read, unless it proves to be a larger image.
	firstRead = 4 << 20
	// attachmentGrace is how long a stopped turn waits for the machine that has an attached file.
	attachmentGrace = time.Second
	maxTitle        = 60
)

var errStoppedUnread = errors.New("the turn ended before its machine answered")

// acceptInput checks a message, and returns it with its images at the size that is stored and sent.
func acceptInput(input []thread.Input) ([]thread.Input, error) {
	input, empty := slices.Clone(input), true
	for i, part := range input {
		var err error
		switch part.Type {
		case thread.TextInput, thread.SelectionInput, thread.DiagnosticsInput:
		case thread.FileInput:
			if part.URI == "" {
				err = errors.New("it has no uri")
			}
		case thread.ImageInput:
			var image model.Image
			image, _, err = picture.Fit(part.Data)
			input[i].MIMEType, input[i].Data = image.MIMEType, image.Data
		default:
			err = fmt.Errorf("its type %q is not text, file, selection, image or diagnostics", part.Type)
		}
		if err != nil {
			return nil, fmt.Errorf("input %d: %w", i+1, err)
		}
		empty = empty && part.Type == thread.TextInput && strings.TrimSpace(part.Text) == ""
	}
	if empty {
		return nil, errors.New("the message is empty")
	}
	return input, nil
}

// wordsOf returns what the user typed.
func wordsOf(input []thread.Input) string {
	var words []string
	for _, part := range input {
		if part.Type == thread.TextInput {
			words = append(words, part.Text)
		}
	}
	return strings.Join(words, "\n")
}

func titleOf(words string) string {
	line, _, _ := strings.Cut(strings.TrimSpace(words), "\n")
	title := []rune(strings.Join(strings.Fields(line), " "))
	if len(title) > maxTitle {
		return string(title[:maxTitle-1]) + "…"
	}
	return string(title)
}

// admit moves the user's waiting messages into the transcript and the history.
// The files that they name are read even if the turn has been stopped, since the next one answers them.
// It reports whether any of them was for the model.
func (t *turnContext) admit(ctx context.Context, step *stepContext) (heard bool) {
	if !isClosed(t.inbox.waiting()) {
		return false
	}
	ctx, cancel := envs.Outlasting(ctx, attachmentGrace)
	defer cancel()
	for _, prompt := range t.inbox.take() {
		input, words := prompt.Input, wordsOf(prompt.Input)
		if !prompt.verbatim {
			t.session.secrets.Lend(words)
		}
		if !step.screen(ctx, prompt) {
			continue
		}
		heard = true
		if t.show(thread.Item{ID: prompt.ItemID, Type: thread.UserMessage, Text: words, Input: input}).Finish(nil); prompt.verbatim {
			t.appendHistory(&model.Entry{Kind: model.User, Text: words})
			continue
		}

		if prompt.Editor != nil {
			t.editor = step.describeEditor(ctx, *prompt.Editor)
			t.appendHistory(t.editorBriefing()...)
		}
		m := message{step: step}
		for _, part := range input {
			m.add(ctx, part)
		}
		m.addCommand(ctx, words)
		m.addMentions(ctx, words)
		t.appendHistory(&model.Entry{Kind: model.User, Text: strings.Join(m.parts, "\n\n"), Images: m.images})
	}
	return heard
}

// A message is a user's input as the model will see it.
type message struct {
	step   *stepContext
	parts  []string
	images []model.Image
	files  []string // those attached so far, as environment:path
}

func (m *message) add(ctx context.Context, part thread.Input) {
	environmentID := cmp.Or(part.EnvironmentID, thread.LocalID)
	switch part.Type {
	case thread.TextInput:
		m.parts = append(m.parts, part.Text)
	case thread.SelectionInput:
		var origin []string // none for text from a terminal, a pipe or an unnamed buffer
		if part.URI != "" {
			part.Text = termtext.Shorten(part.Text, maxAttachment) // the model can read the rest there
			origin = []string{"environment", environmentID, "path", string(m.step.turn.ownCopy(environmentID, part.URI)), "lines", fmt.Sprintf("%d-%d", part.StartLine, part.EndLine)}
		}
		m.parts = append(m.parts, history.Element("selection", part.Text, origin...))
	case thread.ImageInput:
		m.images = append(m.images, model.Image{MIMEType: part.MIMEType, Data: part.Data})
	case thread.DiagnosticsInput:
		var lines []string
		for _, d := range part.Diagnostics {
			lines = append(lines, fmt.Sprintf("%s:%d: %s: %s", m.step.turn.ownCopy(environmentID, d.URI), d.Line, d.Severity, d.Message))
		}
		m.parts = append(m.parts, history.Element("diagnostics", termtext.Shorten(strings.Join(lines, "\n"), maxAttachment), "environment", environmentID))
	case thread.FileInput:
		m.attach(environmentID, m.read(ctx, environmentID, string(part.URI)))
	}
}

// read looks at a file that the user named. Its Err says why it cannot be attached.
func (m *message) read(ctx context.Context, environmentID, name string) machine.File {
	failed := func(err error) machine.File {
		if ctx.Err() != nil {
			err = errStoppedUnread
		}
		return machine.File{Path: machine.Path(name), Err: err}
	}
	place, err := m.step.place(ctx, environmentID)
	if _, unselected := m.step.environment(environmentID); unselected != nil && environmentID == thread.LocalID {
		// The editor's own files can be attached to a thread that works elsewhere.
		place, err = m.step.turn.Environments.UnselectedLocal(m.step.turn.session.host.own.Files()), nil
	}
	if err != nil {
		return failed(err)
	}
	paths := []machine.Path{place.Resolve(name)}
	files, err := place.Files.Read(ctx, paths, firstRead, place.Profile)
	if err == nil && picture.Is(files[0].Data) && firstRead < files[0].Size && files[0].Size <= picture.MaxSize {
		files, err = place.Files.Read(ctx, paths, picture.MaxSize, place.Profile)
	}
	if err != nil {
		return failed(err)
	}
	file := files[0]
	if err := projectAt(place, place.Files).CheckLinks(ctx, file); err != nil {
		file.Data, file.Err = nil, err
	} else if file.Kind == machine.Directory && file.Err == nil {
		file.Data = listing(ctx, place, file.Path)
	}
	return file
}

func (m *message) attach(environmentID string, file machine.File) {
	key := environmentID + ":" + string(file.Path)
	if slices.Contains(m.files, key) {
		return
	}
	m.files = append(m.files, key)

	text, encoding := patch.Decode(file.Data)
	m.step.turn.session.secrets.LearnFile(string(file.Path), text)
	var body string
	var image model.Image
	if picture.Is(file.Data) { // only its start may have been read
		if file.Err = cmp.Or(picture.CheckSize(file.Size), file.Err); file.Err == nil {
			image, body, file.Err = picture.Fit(file.Data)
		}
	}
	switch {
	case file.Err != nil || file.Kind == machine.Missing:
		body = fmt.Sprintf("[not attached: %v]", cmp.Or(file.Err, errors.New("it does not exist")))
		m.step.turn.session.warn(key + " " + body)
	case file.Kind == machine.Directory:
		body = "[a directory]\n" + string(file.Data)
	case file.Kind != machine.Regular:
		body = fmt.Sprintf("[a %s]", file.Kind)
	case image.Data != nil:
		body, m.images = "[the attached image]"+body, append(m.images, image)
	default:
		body = attachedText(text, encoding, file.Size)
	}
	if file.Unsaved && file.Err == nil {
		body += "\n[the unsaved text in the user's editor; commands still see the file on disk]"
	}
	m.parts = append(m.parts, history.Element("attached_file", body, "environment", environmentID, "path", string(file.Path)))
}

// attachedText returns as much of a decoded file as the model is given. Size is that of the file.
func attachedText(text []byte, encoding patch.Encoding, size int64) string {
	end := min(len(text), maxAttachment)
	for end < len(text) && end > maxAttachment-utf8.UTFMax && !utf8.RuneStart(text[end]) {
		end--
	}
	shown := text[:end]
	if patch.Binary(shown) {
		return fmt.Sprintf("[%d bytes that are not text]", size)
	}
	body := tool.EncodingNote(shown, encoding) + string(shown)
	if end < len(text) {
		body += fmt.Sprintf("\n[the first %d of %d bytes]", len(encoding.Encode(shown)), size)
	}
	return body
}
