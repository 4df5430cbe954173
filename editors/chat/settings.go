package chat

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	tea "charm.land/bubbletea/v2"

	"agent-sidecar/internal/thread"
	"agent-sidecar/internal/wire"
)

func (m *model) change(settings thread.Update) tea.Cmd {
	return request(m.link, wire.ThreadUpdate, wire.ThreadUpdateParams{ThreadID: m.state.ThreadID, Settings: settings})
}

func changing(settings thread.Update) func(*model) tea.Cmd {
	return func(m *model) tea.Cmd { return m.change(settings) }
}

func (m *model) pickModel(name string) tea.Cmd {
	if name != "" {
		return m.change(thread.Update{Model: &name})
	}
	l, now := m.link, m.state.Settings
	return l.offer("Model", func() (options []option, _ error) {
		list, err := call(l, wire.ModelList, wire.Empty{})
		for _, provider := range list.Providers {
			if provider.Error != "" && provider.ID == now.Provider {
				err = errors.Join(err, errors.New(provider.Error))
			}
			for _, info := range provider.Models {
				options = append(options, option{
					label: info.Name, detail: provider.Name, current: provider.ID == now.Provider && info.Name == now.Model,
					choose: changing(thread.Update{Provider: &provider.ID, Model: &info.Name}),
				})
			}
		}
		return options, err
	})
}

func (m *model) pickEffort(level string) tea.Cmd {
	if level != "" {
		return m.change(thread.Update{ReasoningEffort: &level})
	}
	l, now := m.link, m.state.Settings
	return l.offer("Effort", func() (options []option, _ error) {
		list, err := call(l, wire.ModelList, wire.Empty{})
		levels := []string{""}
		for _, provider := range list.Providers {
			for _, info := range provider.Models {
				if provider.ID == now.Provider && info.Name == now.Model {
					levels = append(levels, info.Efforts...)
				}
			}
		}
		for _, level := range levels {
			options = append(options, option{
				label: cmp.Or(level, "the model's default"), current: level == now.ReasoningEffort, choose: changing(thread.Update{ReasoningEffort: &level}),
			})
		}
		return options, err
	})
}

func (m *model) pickMode(string) tea.Cmd {
	var options []option
	for _, choice := range m.sidecar.Choices().Modes {
		mode := thread.Mode(choice.Value)
		options = append(options, option{
			label: choice.Label, detail: choice.Description, current: mode == m.state.Settings.Mode, choose: changing(thread.Update{Mode: &mode}),
		})
	}
	m.picker = newPicker("Mode", options)
	return nil
}

func (m *model) pickPermissions(string) tea.Cmd {
	var options []option
	now := m.state.Settings
	for _, preset := range m.sidecar.Choices().Presets {
		apply := changing(thread.Update{SandboxMode: &preset.SandboxMode, ApprovalPolicy: &preset.ApprovalPolicy})
		o := option{label: preset.Label, current: preset.SandboxMode == now.SandboxMode && preset.ApprovalPolicy == now.ApprovalPolicy, choose: apply}
		if preset.Confirm != "" {
			o.dangerous, o.choose = true, func(m *model) tea.Cmd { return m.confirm(preset.Confirm, apply) }
		}
		options = append(options, o)
	}
	m.picker = newPicker("Permissions", options)
	return nil
}

func (m *model) pickMachine(string) tea.Cmd {
	l, params := m.link, m.thread()
	return l.offer("Machines", func() (options []option, _ error) {
		list, err := call(l, wire.MachineList, params)
		for _, machine := range list.Machines {
			options = append(options, option{
				label: machine.ID, detail: describeMachine(machine), current: machine.Selected,
				choose: func(m *model) tea.Cmd { return m.placeMachine(machine) },
			})
		}
		return options, err
	})
}

func describeMachine(machine thread.Machine) string {
	facts := []string{string(machine.Status), machine.Route, machine.Folder, machine.Error}
	if machine.Mirror {
		facts = slices.Insert(facts, 1, "mirror")
	}
	if machine.Primary {
		facts = slices.Insert(facts, 0, "primary")
	}
	return strings.Join(slices.DeleteFunc(facts, func(fact string) bool { return fact == "" }), " · ")
}

// placeMachine changes this thread alone. `agent-sidecar env` changes the project.
func (m *model) placeMachine(machine thread.Machine) tea.Cmd {
	selected := m.state.Settings.Environments
	this := thread.Selection{EnvironmentID: machine.ID, Mirror: machine.Mirror}.In(machine.Folder)
	others := slices.DeleteFunc(slices.Clone(selected), func(s thread.Selection) bool {
		if s.EnvironmentID == machine.ID {
			this = s
		}
		return s.EnvironmentID == machine.ID
	})
	var options []option
	add := func(label string, selections ...thread.Selection) {
		options = append(options, option{label: label, choose: changing(thread.Update{Environments: &selections})})
	}
	if !machine.Selected {
		add("Work there too", append(slices.Clone(others), this)...)
	}
	if !machine.Primary {
		add("Make it the primary", append([]thread.Selection{this}, others...)...)
	}
	if len(others) > 0 {
		add("Work only there", this)
	}
	if machine.Selected && len(others) > 0 {
		add("Stop working there", others...)
	}
	if len(options) == 0 {
		m.hint = fmt.Sprintf("%s is this thread's only machine.", machine.ID)
		return nil
	}
	m.picker = newPicker(machine.ID, options)
	return nil
}
