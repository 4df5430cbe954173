package patch

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agent-sidecar/internal/machine"
)

func TestALooseMatchKeepsTheNesting(t *testing.T) {
	const yaml, tabs = "a:\n  b:\n    c: 1\n    d: 2\n", "f {\n\tif {\n\t\tx\n\t}\n}\n"
	tests := []struct{ name, file, chunks, want string }{
		{"too little", yaml, "   c: 1\n-  d: 2\n+  d: 3\n", "a:\n  b:\n    c: 1\n    d: 3\n"},
		{"none at all", yaml, "-d: 2\n+d:\n+  e: 3\n+\n", "a:\n  b:\n    c: 1\n    d:\n      e: 3\n\n"},
		{"too much", yaml, "-      d: 2\n+      d: 3\n+    e: 4\n", "a:\n  b:\n    c: 1\n    d: 3\n  e: 4\n"},
		{"only added lines", yaml, " b:\n   c: 1\n+  n: 0\n", "a:\n  b:\n    c: 1\n    n: 0\n    d: 2\n"},
		{"twice the step", yaml, "     b:\n-        c: 1\n+        c: 0\n", "a:\n  b:\n    c: 0\n    d: 2\n"},
		{"spaces for tabs", tabs, "     if {\n-        x\n+        for {\n+            y\n+        }\n", "f {\n\tif {\n\t\tfor {\n\t\t\ty\n\t\t}\n\t}\n}\n"},
		{"tabs for spaces", yaml, "-\t\td: 2\n+\t\td:\n+\t\t\te: 3\n", "a:\n  b:\n    c: 1\n    d:\n      e: 3\n"},
		{"spaces for tabs in the old lines alone", tabs, "-        x\n+\t\ty\n", "f {\n\tif {\n\t\ty\n\t}\n}\n"},
		{"only the context is off", yaml, "    c: 1\n-    d: 2\n+  d: 2\n", "a:\n  b:\n    c: 1\n  d: 2\n"},
		{"only the first line is off", yaml, " b:\n     c: 1\n+    n:\n+      m: 0\n", "a:\n  b:\n    c: 1\n    n:\n      m: 0\n    d: 2\n"},
		{"a removal", yaml, "-d: 2\n", "a:\n  b:\n    c: 1\n"},
		{"under an anchor", yaml, "@@ b:\n+    n: 0\n", "a:\n  b:\n    n: 0\n    c: 1\n    d: 2\n"},
		{"a step out, below an anchor with its indentation", yaml, "@@     c: 1\n+  n:\n", "a:\n  b:\n    c: 1\n  n:\n    d: 2\n"},
		{"a new block after a blank line", yaml, "@@ d: 2\n+\n+n: 0\n", yaml + "\nn: 0\n"},
		{"a step out, by line numbers", yaml, "@@ -2,0 +3 @@ a:\n+  n:\n", "a:\n  b:\n  n:\n    c: 1\n    d: 2\n"},

		{"between an anchor and its block", yaml, "@@ b:\n+  n: 0\n", ""},
		{"between an indented anchor and its block", yaml, "@@   b:\n+\n+  n: 0\n", ""},
		{"left of an anchor inside a block", yaml, "@@ c: 1\n+\n+  n: 0\n", ""},
		{"left of an anchor that ends a block", yaml, "@@ d: 2\n+n: 0\n", ""},
		{"left of an anchor among tabs", tabs, "@@ if {\n+\ty\n", ""},
		{"two levels written as one", yaml, " b:\n-c: 1\n+c: 0\n", ""},
		{"new lines that may be right or as wrong", yaml, " b:\n+  n: 0\n", ""},
		{"a line left of the margin", yaml, "-    b:\n+    b:\n+n: 0\n", ""},
		{"spaces below a tab", tabs, "-x\n+for {\n+    y\n+}\n", ""},
	}
	for _, test := range tests {
		got, err := update(test.file, test.chunks)
		if test.want == "" {
			assert.ErrorContains(t, err, "Copy the file's indentation", test.name)
		} else if assert.NoError(t, err, test.name) {
			assert.Equal(t, test.want, got, test.name)
		}
	}
}

func TestAReplacementKeepsTheNesting(t *testing.T) {
	for _, test := range []struct{ old, new, want string }{
		{"x = 1", "x = 1\ny = 2", ""},
		{"  x = 1\n", "  x = 1\n  y = 2\n", ""},
		{"x = 1", "x = 1\n    y = 2", "if a:\n    x = 1\n    y = 2\n"},
		{"    x = 1", "    x = 1\ny = 2", "if a:\n    x = 1\ny = 2\n"},
		{"1", "1\ny = 2", "if a:\n    x = 1\ny = 2\n"},
	} {
		got, err := Replacement{Old: test.old, New: test.new}.apply([]byte("if a:\n    x = 1\n"))
		if assert.Equal(t, test.want, string(got), test.new); test.want == "" {
			assert.ErrorContains(t, err, "would leave its block")
		}
	}
}

func TestTheModelHearsOfEveryGuess(t *testing.T) {
	for chunks, want := range map[string]string{
		"-    x\n+    z\n":                   "Note: f: chunk 1 fits more than one place. It was applied at line 3 of the old text, not at line 5; check that this is the place you meant.\n",
		"@@ -9 +9 @@\n-    x\n+    z\n":      "Note: f: chunk 1 fits more than one place. It was applied at line 8 of the old text, not at line 5; check that this is the place you meant.\n",
		"-y\n+z\n":                           "Note: f: chunk 1 was indented differently from line 9, so its new lines were indented to match the file.\n",
		"@@ -5 +5 @@\n-    x\n+    z\n":      "",
		"@@ class B:\n-    x\n+    z\n":      "",
		"   def stop(self):\n-    x\n+  z\n": "",
	} {
		parsed, err := Parse(wrap("*** Update File: f\n" + chunks))
		require.NoError(t, err)
		set, err := parsed.Plan("/", []machine.File{{Path: "/f", Resolved: "/f", Kind: machine.Regular, Data: []byte(classes)}})
		require.NoError(t, err)
		assert.Equal(t, "Success. Updated the following files:\nM f\n"+want, set.Summary("/"))
	}
}
