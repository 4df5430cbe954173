package main

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"agent-sidecar/internal/sandbox"
	"agent-sidecar/internal/thread"
	"agent-sidecar/session/picture"
)

// threadFlags say which thread to talk in, and under what settings. run and chat share them.
type threadFlags struct {
	resume       string
	worktree     bool
	environments []string
	addDirs      []string
	images       []string

	model, provider, effort, mode, sandbox, approvalPolicy string
}

// addChoiceOfPlace adds the flags that choose the thread, its machines and its model.
func (f *threadFlags) addChoiceOfPlace(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringArrayVarP(&f.environments, "env", "e", nil, "work on this machine, as `ID[:PATH]`; repeat it for more, the primary first")
	flags.StringVar(&f.resume, "resume", "", "go on with this `THREAD`, or with this folder's latest if it is \"last\"")
	flags.StringVarP(&f.model, "model", "m", "", "use the model with this `NAME`")
	flags.StringVar(&f.provider, "provider", "", "use the model provider with this `ID`")
	flags.StringVar(&f.effort, "effort", "", "reason at this `LEVEL`, such as low, medium or high")
	_ = cmd.RegisterFlagCompletionFunc("env", completeEnvironments)
}

func (f *threadFlags) addTo(cmd *cobra.Command) {
	f.addChoiceOfPlace(cmd)
	flags := cmd.Flags()
	flags.StringArrayVar(&f.addDirs, "add-dir", nil, "add this `DIR`, a local path or ID:/PATH, to the workspace; repeat it for more")
	flags.StringArrayVarP(&f.images, "image", "i", nil, "attach the image in this `FILE`; repeat it for more")
	flags.BoolVar(&f.worktree, "worktree", false, "work in a new git checkout of HEAD, apart from your own files")
	choices := thread.SettingChoices()
	choiceFlag(cmd, &f.approvalPolicy, "approval-policy", "when approval is needed", thread.Values(choices.ApprovalPolicies)...)
	choiceFlag(cmd, &f.sandbox, "sandbox", "what commands may write", thread.Values(choices.SandboxModes)...)
	choiceFlag(cmd, &f.mode, "mode", "whether to act or only to propose", thread.Values(choices.Modes)...)
	_ = cmd.MarkFlagDirname("add-dir")
	cmd.MarkFlagsMutuallyExclusive("worktree", "resume")
}

func (f *threadFlags) settings(cmd *cobra.Command) (update thread.Update, _ error) {
	// An unset shell variable must not stand for another thread or machine.
	if cmd.Flags().Changed("resume") && f.resume == "" || slices.Contains(f.environments, "") {
		return update, errors.New("--resume and --env cannot be empty")
	} else if slices.Contains(f.addDirs, "") {
		return update, errors.New("--add-dir cannot be empty")
	}
	update = thread.Update{
		Model:           ifGiven[string](f.model),
		Provider:        ifGiven[string](f.provider),
		ReasoningEffort: ifGiven[string](f.effort),
		Mode:            ifGiven[thread.Mode](f.mode),
		SandboxMode:     ifGiven[sandbox.Mode](f.sandbox),
		ApprovalPolicy:  ifGiven[thread.ApprovalPolicy](f.approvalPolicy),
	}
	if len(f.environments) > 0 {
		update.Environments = new([]thread.Selection)
		for _, arg := range f.environments {
			selection, err := parseSelection(arg)
			if err != nil {
				return update, fmt.Errorf("--env: %w", err)
			}
			*update.Environments = append(*update.Environments, selection)
		}
	}
	if len(f.addDirs) > 0 {
		update.ExtraRoots = new([]thread.FileRef)
		for _, name := range f.addDirs {
			root, err := parseFileRef(name)
			if err != nil {
				return update, fmt.Errorf("--add-dir %s: %w", name, err)
			}
			*update.ExtraRoots = append(*update.ExtraRoots, root)
		}
	}
	return update, nil
}

func ifGiven[T ~string](value string) *T {
	if value == "" {
		return nil
	}
	return new(T(value))
}

func (f *threadFlags) withImages(input []thread.Input) ([]thread.Input, error) {
	for _, path := range f.images {
		data, err := readInputFile(path, picture.MaxSize)
		if err != nil {
			return nil, fmt.Errorf("--image: %w", err)
		}
		mimeType := http.DetectContentType(data)
		if !strings.HasPrefix(mimeType, "image/") {
			return nil, fmt.Errorf("--image: %s is not a PNG, JPEG, GIF or WebP image", path)
		}
		input = append(input, thread.Input{Type: thread.ImageInput, MIMEType: mimeType, Data: data})
	}
	return input, nil
}
