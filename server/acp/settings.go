package acp

import (
	"cmp"
	"context"
	"reflect"
	"slices"
	"strings"

	sdk "github.com/coder/acp-go-sdk"

	"agent-sidecar/internal/rpc"
	"agent-sidecar/internal/sandbox"
	"agent-sidecar/internal/thread"
)

// defaultEffort stands for the empty effort, since an option's value should have a name.
const defaultEffort = "default"

// A setting is one of a thread's settings, as a config option.
type setting struct {
	id, name string
	category sdk.SessionConfigOptionCategory
	current  string
	choices  []thread.Choice
	update   func(value string) thread.Update
}

// settings lists the config options, with the values that are in force.
func (v *view) settings() []setting {
	v.mu.Lock()
	s := v.shown.Settings
	v.mu.Unlock()
	models, efforts := v.session.ModelChoices()
	choices := thread.SettingChoices()
	settings := []setting{
		{"mode", "Mode", sdk.SessionConfigOptionCategoryMode, string(s.Mode), choices.Modes,
			func(value string) thread.Update { return thread.Update{Mode: new(thread.Mode(value))} }},
		{"model", "Model", sdk.SessionConfigOptionCategoryModel, s.Model, unlabelled(models...),
			func(value string) thread.Update { return thread.Update{Model: &value} }},
		{"reasoningEffort", "Reasoning effort", sdk.SessionConfigOptionCategoryThoughtLevel, cmp.Or(s.ReasoningEffort, defaultEffort), append(unlabelled(defaultEffort), unlabelled(efforts...)...),
			func(value string) thread.Update {
				return thread.Update{ReasoningEffort: new(strings.TrimPrefix(value, defaultEffort))}
			}},
		{"approvalPolicy", "Approvals", "", string(s.ApprovalPolicy), choices.ApprovalPolicies,
			func(value string) thread.Update {
				return thread.Update{ApprovalPolicy: new(thread.ApprovalPolicy(value))}
			}},
		{"sandboxMode", "Sandbox", "", string(s.SandboxMode), choices.SandboxModes,
			func(value string) thread.Update { return thread.Update{SandboxMode: new(sandbox.Mode(value))} }},
	}
	if len(s.Environments) > 1 || len(s.Environments) == 1 && s.RemovedPrimary != "" {
		var ids []string
		for _, selection := range s.Environments {
			ids = append(ids, selection.EnvironmentID)
		}
		settings = append(settings, setting{"environment", "Primary machine", "", cmp.Or(s.RemovedPrimary, ids[0]), unlabelled(slices.Sorted(slices.Values(ids))...),
			func(id string) thread.Update {
				return thread.Update{Environments: new(withPrimary(s.Environments, id))}
			}})
	}
	return slices.DeleteFunc(settings, func(s setting) bool { return s.current == "" }) // no model has been set up
}

// unlabelled returns choices that are known by their values.
func unlabelled(values ...string) (choices []thread.Choice) {
	for _, value := range values {
		choices = append(choices, thread.Choice{Value: value, Label: value})
	}
	return choices
}

// withPrimary moves a selection to the front. An unknown id is left for the session to refuse.
func withPrimary(selections []thread.Selection, id string) []thread.Selection {
	reordered := []thread.Selection{{EnvironmentID: id}}
	for _, selection := range selections {
		if selection.EnvironmentID == id {
			reordered[0] = selection
		} else {
			reordered = append(reordered, selection)
		}
	}
	return reordered
}

func (v *view) options() (options []sdk.SessionConfigOption) {
	for _, s := range v.settings() {
		if !slices.ContainsFunc(s.choices, func(c thread.Choice) bool { return c.Value == s.current }) {
			s.choices = append(unlabelled(s.current), s.choices...)
		}
		var values sdk.SessionConfigSelectOptionsUngrouped
		for _, choice := range s.choices {
			value := sdk.SessionConfigSelectOption{Name: choice.Label, Value: sdk.SessionConfigValueId(choice.Value)}
			if choice.Description != "" {
				value.Description = &choice.Description
			}
			values = append(values, value)
		}
		option := &sdk.SessionConfigOptionSelect{
			Type: "select", Id: sdk.SessionConfigId(s.id), Name: s.name,
			CurrentValue: sdk.SessionConfigValueId(s.current), Options: sdk.SessionConfigSelectOptions{Ungrouped: &values},
		}
		if s.category != "" {
			option.Category = &s.category
		}
		options = append(options, sdk.SessionConfigOption{Select: option})
	}
	return options
}

func (v *view) modes() *sdk.SessionModeState {
	v.mu.Lock()
	defer v.mu.Unlock()
	state := &sdk.SessionModeState{CurrentModeId: sdk.SessionModeId(v.shown.Settings.Mode)}
	for _, mode := range thread.SettingChoices().Modes {
		state.AvailableModes = append(state.AvailableModes, sdk.SessionMode{Id: sdk.SessionModeId(mode.Value), Name: mode.Label, Description: &mode.Description})
	}
	return state
}

func (a *agent) setMode(ctx context.Context, p sdk.SetSessionModeRequest) (sdk.SetSessionModeResponse, error) {
	_, err := a.set(ctx, p.SessionId, "mode", string(p.ModeId))
	return sdk.SetSessionModeResponse{}, err
}

func (a *agent) setConfigOption(ctx context.Context, p sdk.SetSessionConfigOptionRequest) (response sdk.SetSessionConfigOptionResponse, err error) {
	if p.ValueId == nil {
		return response, thread.Errorf(thread.BadRequest, "every config option takes one of its values, not a boolean")
	}
	v, err := a.set(ctx, p.ValueId.SessionId, string(p.ValueId.ConfigId), string(p.ValueId.Value))
	if err == nil {
		response.ConfigOptions = v.options()
	}
	return response, err
}

func (a *agent) set(ctx context.Context, sessionID sdk.SessionId, id, value string) (*view, error) {
	v, err := a.view(sessionID)
	if err != nil {
		return nil, err
	}
	settings := v.settings()
	i := slices.IndexFunc(settings, func(s setting) bool { return s.id == id })
	if i < 0 {
		return nil, thread.Errorf(thread.BadRequest, "there is no config option %q", id)
	}
	if err := v.session.Update(settings[i].update(value)); err != nil {
		return nil, err
	}
	rpc.Async(ctx)
	state := v.session.State()
	v.restate(state)
	if slices.Contains(state.Pending, id) || slices.Contains(state.Pending, id+"s") { // environment is one of environments
		// A client shows what it asked for, which is not what the running turn obeys.
		rpc.AfterReply(ctx, func() {
			v.remark("The change of " + strings.ToLower(settings[i].name) + " applies from your next message. Stop this turn to use it now.")
			v.showSettings()
		})
	}
	return v, nil
}

// restate tells the client what has changed. Settings that wait for the next turn have not.
func (v *view) restate(state thread.State) {
	v.mu.Lock()
	before := v.shown
	if len(state.Pending) > 0 {
		state.Settings = before.Settings
	}
	v.shown = state
	v.mu.Unlock()

	if !reflect.DeepEqual(state.Settings, before.Settings) {
		v.showSettings()
	}
	if state.Title != before.Title {
		v.send(sdk.SessionUpdate{SessionInfoUpdate: &sdk.SessionSessionInfoUpdate{Title: sdk.PatchSet(state.Title)}})
	}
	if (state.ContextTokens != before.ContextTokens || state.CostUSD != before.CostUSD) && state.ContextWindow > 0 {
		usage := sdk.SessionUsageUpdate{SessionUpdate: "usage_update", Used: int64(state.ContextTokens), Size: int64(state.ContextWindow)}
		if state.CostUSD > 0 {
			usage.Cost = &sdk.Cost{Amount: state.CostUSD, Currency: "USD"}
		}
		v.send(usage)
	}
}

func (v *view) showSettings() {
	v.send(sdk.SessionUpdate{CurrentModeUpdate: &sdk.SessionCurrentModeUpdate{CurrentModeId: v.modes().CurrentModeId}})
	v.send(sdk.SessionUpdate{ConfigOptionUpdate: &sdk.SessionConfigOptionUpdate{ConfigOptions: v.options()}})
}
