package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"
)

// addFolderFlag gives a command, and all below it, -C.
func addFolderFlag(cmd *cobra.Command) {
	dir := cmd.PersistentFlags().StringP("cd", "C", "", "work as if started in this `DIR`")
	_ = cmd.MarkPersistentFlagDirname("cd")
	cmd.PersistentPreRunE = func(cmd *cobra.Command, _ []string) error {
		if !cmd.Flags().Changed("cd") {
			return nil
		}
		return changeFolder(*dir)
	}
}

// changeFolder sets PWD as a shell's cd does, so that a folder behind a link has the same threads either way.
func changeFolder(dir string) error {
	if dir == "" {
		return errors.New("-C cannot be empty")
	}
	absolute, err := filepath.Abs(dir)
	if err != nil {
		return fmt.Errorf("-C %s: %w", dir, err)
	}
	if err := os.Chdir(absolute); err != nil {
		return fmt.Errorf("-C %s: %w", dir, errors.Unwrap(err))
	}
	return os.Setenv("PWD", absolute)
}
