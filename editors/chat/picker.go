package chat

import (
	"errors"
	"slices"
	"strings"

	tea "charm.land/bubbletea/v2"
)

// An option is one line of a picker, or of the menu of completions.
type option struct {
	label, detail string
	current       bool
	dangerous     bool
	choose        func(*model) tea.Cmd
}

// A list is options, of which one is selected.
type list struct {
	options  []option
	selected int
}

// move reports whether the key moves the selection.
func (l *list) move(key tea.KeyPressMsg) bool {
	step := map[string]int{"up": -1, "ctrl+p": -1, "down": 1, "ctrl+n": 1}[key.String()]
	if n := len(l.options); n > 0 {
		l.selected = (l.selected + step + n) % n
	}
	return step != 0
}

// A picker has the keys until one of its options is chosen. Typing narrows them.
type picker struct {
	list
	title  string
	all    []option
	filter prompt
}

func newPicker(title string, options []option) *picker {
	p := &picker{title: title, all: options, list: list{options: options}}
	p.selected = max(slices.IndexFunc(options, func(o option) bool { return o.current }), 0)
	return p
}

// offer returns the command that opens a picker with the options that load fetches.
func (l *link) offer(title string, load func() ([]option, error)) tea.Cmd {
	return l.do(func() (tea.Msg, error) {
		options, err := load()
		if len(options) == 0 {
			return nil, errors.Join(err, errors.New(title+": there is nothing to choose from"))
		}
		return update(func(m *model) tea.Cmd {
			m.picker = newPicker(title, options)
			return nil
		}), err
	})
}

func (p *picker) narrow() {
	words := strings.Fields(strings.ToLower(p.filter.text))
	p.selected, p.options = 0, slices.DeleteFunc(slices.Clone(p.all), func(o option) bool {
		text := strings.ToLower(o.label + " " + o.detail)
		return slices.ContainsFunc(words, func(word string) bool { return !strings.Contains(text, word) })
	})
}

func (m *model) pick(key tea.KeyPressMsg) tea.Cmd {
	switch p, name := m.picker, key.String(); {
	case name == "esc" || name == "ctrl+c":
		m.picker = nil
	case name == "enter" && len(p.options) > 0:
		m.picker = nil
		return p.options[p.selected].choose(m)
	case !p.move(key) && p.filter.edit(key):
		p.narrow()
	}
	return nil
}

// confirm runs yes only if the user moves to it and chooses it.
func (m *model) confirm(question string, yes func(*model) tea.Cmd) tea.Cmd {
	m.picker = newPicker(question, []option{
		{label: "No", choose: func(*model) tea.Cmd { return nil }},
		{label: "Yes", dangerous: true, choose: yes},
	})
	return nil
}
