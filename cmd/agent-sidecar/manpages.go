//go:build manpages

package main

import (
	"errors"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"
	"github.com/spf13/cobra/doc"

	"agent-sidecar/internal/version"
)

// With this tag the program only writes its man pages and completions, for scripts/dist.
// A release is built without it, and so without the library for man pages.
func init() {
	cobra.CheckErr(writeShare(os.Args[1]))
	os.Exit(0)
}

func writeShare(share string) (err error) {
	root := bareRoot()
	addCommands(root)
	root.DisableAutoGenTag = true
	in := func(folder string) string {
		err = errors.Join(err, os.MkdirAll(filepath.Join(share, folder), 0o755))
		return filepath.Join(share, folder) + "/"
	}
	written := errors.Join(
		doc.GenManTree(root, &doc.GenManHeader{Source: "agent-sidecar " + version.Version, Manual: "agent-sidecar"}, in("man/man1")),
		root.GenBashCompletionFileV2(in("bash-completion/completions")+"agent-sidecar", true),
		root.GenZshCompletionFile(in("zsh/site-functions")+"_agent-sidecar"),
		root.GenFishCompletionFile(in("fish/vendor_completions.d")+"agent-sidecar.fish", true),
	)
	return errors.Join(err, written)
}
