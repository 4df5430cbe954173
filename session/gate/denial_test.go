package gate

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestDeniedNames(t *testing.T) {
	for output, want := range map[string][]string{
		"error: failed to write /my repo/Cargo.lock\n\nCaused by:\n  Read-only file system (os error 30)": {"/my repo/Cargo.lock"},
		`error: Read-only file system (os error 30) at path "/my repo/targetAb12"`:                        {"/my repo/targetAb12"},
		"/my repo/build.sh: line 3: /etc/hosts: Permission denied":                                        {"/etc/hosts"},
		"touch: cannot touch ‘../a’: Read-only file system":                                               {"../a"},
		"/bin/sh: 1: cannot create a: Read-only file system":                                              nil,
		"wrote /my repo/a\n\n\n\n\nPermission denied":                                                     nil,
	} {
		assert.Equal(t, want, deniedNames(output, "/my repo"), output)
	}
}

func TestGitComplaint(t *testing.T) {
	for output, want := range map[string]bool{
		"error: gpg failed to sign the data":                                             true,
		"ssh: Could not resolve hostname a: Temporary failure in name resolution":        true,
		"git@a: Permission denied (publickey).":                                          true,
		"error: could not write config file .git/config: Device or resource busy":        true,
		"warning: unable to unlink '.exrc': Permission denied":                           true,
		"error: could not lock config file .git/config: File exists":                     false,
		"[main 1a2b3c4] Explain the error: read-only file system\n 1 file changed":       false,
		"CONFLICT (content): Merge conflict in a\nerror: could not apply 1a2b3c4... Add": false,
	} {
		assert.Equal(t, want, gitComplaint(output) != "", output)
	}
}
