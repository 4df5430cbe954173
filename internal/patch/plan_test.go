package patch

import (
	"flag"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agent-sidecar/envs/local/hostfs"
	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/patch/patchtest"
	"agent-sidecar/internal/sandbox"
	"agent-sidecar/internal/testrig"
)

func TestMain(m *testing.M) {
	syscall.Umask(0o022)
	_ = flag.Set("rapid.seed", "1")
	_ = flag.Set("rapid.nofailfile", "true")
	os.Exit(m.Run())
}

func wrap(body string) string { return beginMarker + "\n" + body + endMarker + "\n" }

func applyIn(dir, text string) (Set, error) {
	files, cwd := hostfs.New(""), machine.Path(dir)
	patch, err := Parse(text)
	if err != nil {
		return nil, err
	}
	set, err := patch.Plan(cwd, files.Read(patch.Paths(cwd), machine.MaxFileSize, sandbox.Unconfined()))
	if err != nil {
		return nil, err
	}
	return set, files.Commit(set.Changes(), sandbox.Unconfined())
}

func TestCasesApplyAndTheirInverseRestoresEverything(t *testing.T) {
	patchtest.Run(t, func(t *testing.T, dir, text string) error {
		before := testrig.Tree(t, dir)
		set, err := applyIn(dir, text)
		if err != nil {
			return err
		}
		var inverse Set
		for _, edit := range set {
			inverse = append(inverse, edit.Inverse())
		}
		require.NoError(t, hostfs.New("").Commit(inverse.Changes(), sandbox.Unconfined()))
		require.Equal(t, before, testrig.Tree(t, dir))
		_, err = applyIn(dir, text)
		return err
	})
}

func TestOperations(t *testing.T) {
	const a, b, link = "644 a\n", "644 b\n", "-> a"
	type tree = map[string]string
	tests := map[string]struct {
		patch   string
		want    tree
		failure string
	}{
		"a bare rename":               {patch: "*** Update File: a\n*** Move to: d/c\n", want: tree{"d/c": a, "b": b, "link": link}},
		"a blank line in Add":         {patch: "*** Add File: c\n+x\n\n+y\n\n", want: tree{"a": a, "b": b, "link": link, "c": "644 x\n\ny\n"}},
		"Add without a final newline": {patch: "*** Add File: c\n+x\n\\ No newline at end of file\n", want: tree{"a": a, "b": b, "link": link, "c": "644 x"}},
		"Add with CRLF on purpose":    {patch: "*** Add File: c\n+x\r\n", want: tree{"a": a, "b": b, "link": link, "c": "644 x\r\n"}},
		"an empty file":               {patch: "*** Add File: c\n", want: tree{"a": a, "b": b, "link": link, "c": "644 "}},
		"add then delete":             {patch: "*** Add File: d/c\n+x\n*** Delete File: d/c\n", want: tree{"a": a, "b": b, "link": link}},
		"deleting a link":             {patch: "*** Delete File: link\n", want: tree{"a": a, "b": b}},
		"a file in place of a link":   {patch: "*** Delete File: link\n*** Add File: link\n+x\n", want: tree{"a": a, "b": b, "link": "644 x\n"}},
		"updating and moving a link":  {patch: "*** Update File: link\n*** Move to: c\n-a\n+x\n", want: tree{"a": "644 x\n", "b": b, "c": link}},
		"one file by two names":       {patch: "*** Update File: link\n-a\n+x\n*** Update File: a\n-x\n+y\n", want: tree{"a": "644 y\n", "b": b, "link": link}},
		"a move over a deleted file":  {patch: "*** Delete File: b\n*** Update File: a\n*** Move to: b\n", want: tree{"b": a, "link": link}},
		"a swap": {
			patch: "*** Update File: a\n*** Move to: t\n*** Update File: b\n*** Move to: a\n*** Update File: t\n*** Move to: b\n",
			want:  tree{"a": b, "b": a, "link": link},
		},
		"a link that would break": {patch: "*** Update File: link\n*** Move to: d/link\n", failure: "would lead elsewhere"},
		"a move onto a link":      {patch: "*** Update File: b\n*** Move to: link\n", failure: "b: cannot move it to link: it exists already"},
		"a deleted file":          {patch: "*** Delete File: a\n*** Update File: link\n-a\n", failure: "link: there is no such file"},
		"a tilde":                 {patch: "*** Add File: ~/x\n", failure: "~ is not expanded"},
		"a folder":                {patch: "*** Add File: d/\n", failure: "names a folder"},
	}
	for name, test := range tests {
		t.Run(name, func(t *testing.T) {
			dir := testrig.Dir(t, map[string]string{"a": "a\n", "b": "b\n"})
			testrig.Symlink(t, "a", dir+"/link")
			_, err := applyIn(dir, wrap(test.patch))
			if test.failure != "" {
				require.ErrorContains(t, err, test.failure)
				test.want = tree{"a": a, "b": b, "link": link}
			} else {
				require.NoError(t, err)
			}
			assert.Equal(t, test.want, testrig.Tree(t, dir))
		})
	}
}

func TestARewrittenFileKeepsItsLineEndsAndMark(t *testing.T) {
	for _, test := range []struct{ before, added, want string }{
		{"\ufeffa\r\nb\r\n", "+a\n+c\n+d\n", "\ufeffa\r\nc\r\nd\r\n"},
		{"a\r\nb", "+c\n", "c\r\n"},
		{"\ufeffa\n", "", "\ufeff"},
		{"a\r\nb\n", "+c\r\n+d\r\n", "c\r\nd\r\n"},
		{"caf\xe9\r\n", "+café\n", "café\r\n"},
		{"\xff\xfea\x00\n\x00", "+b\n", "\xff\xfeb\x00\n\x00"},
		{"10%\r20%", "+a\n", "a\n"},
	} {
		dir := testrig.Dir(t, map[string]string{"f": test.before})
		_, err := applyIn(dir, wrap("*** Delete File: f\n*** Add File: f\n"+test.added))
		require.NoError(t, err)
		assert.Equal(t, test.want, testrig.ReadFile(t, dir+"/f"))
	}
}

func TestAFilePastTheLimitOfLinesCanOnlyBeMoved(t *testing.T) {
	long := strings.Repeat("\n", maxLines+1)
	plan := func(request Request, text string) (Set, error) {
		return request.Plan("/", []machine.File{
			{Path: "/f", Resolved: "/f", Kind: machine.Regular, Size: int64(len(text)), Data: []byte(text)},
			{Path: "/new", Resolved: "/new", Kind: machine.Missing},
		})
	}
	parsed := func(body string) Request {
		patch, err := Parse(wrap(body))
		require.NoError(t, err)
		return patch
	}
	const move = "*** Update File: f\n*** Move to: new\n"
	set, err := plan(parsed(move), long)
	require.NoError(t, err)
	assert.Equal(t, "--- f\n+++ new\n", set.Unified("/"))

	for _, body := range []string{move + "+x\n", move + "*** Delete File: new\n"} {
		_, err := plan(parsed(body), long)
		assert.ErrorIs(t, err, errTooManyLines, body)
	}
	for i, edit := range []Replacement{{Path: "new", New: long}, {Path: "f", Old: "x", New: long}, {Path: "f", Old: long}} {
		_, err := plan(edit, "x")
		assert.ErrorIs(t, err, errTooManyLines, i)
	}
}

func TestAFilePastTheLimitIsRefused(t *testing.T) {
	patch, err := Parse(wrap("*** Update File: f\n+x\n"))
	require.NoError(t, err)
	_, err = patch.Plan("/", []machine.File{{Path: "/f", Resolved: "/f", Kind: machine.Regular, Size: machine.MaxFileSize + 1}})
	assert.ErrorIs(t, err, machine.ErrTooLarge)
}
