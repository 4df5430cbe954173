package policy

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const shell = "/nix/store/x/bin/bash"

func analyze(script string) *Script { return Analyze([]string{shell, "-c", script}, shell) }

func TestAForbiddenCommandIsFoundHoweverItIsWritten(t *testing.T) {
	rules := mustParse(t, `
prefix_rule(["git"])
prefix_rule(["git", "push"], "forbidden")`)
	for _, script := range []string{
		"git push", "ls | git push", "ls && git push || true", "ls\ngit push &", "(git push)", "{ git push; }", "! git push",
		"echo $(git push)", "echo \"`git push`\"", "cat <(git push)", "x=$(git push)", "echo ${x:-$(git push)}", "cat <<E\n$(git push)\nE",
		"if true; then git push; fi", "while git push; do :; done", "for i in 1; do git push; done", "case x in x) git push;; esac",
		"f() { git push; }", "[[ -n $(git push) ]]", "time git push", "coproc git push",
		"A=1 git push", "git push >log 2>&1", `"git" 'push'`, `g\it pu"s"h`, "git \\\npush", "git $'push'",
		"/usr/bin/git push", "./git push", "git -C . --no-pager push",
		"env git push", "env -i A=1 git push", "sudo -u me git push", "timeout -s KILL 5 git push", "nice -n5 nohup git push",
		"command git push", "exec git push", "xargs -n1 git push", `find . -exec git push \;`, "watch -n1 'git push'", "flock f git push", "su -c 'git push'",
		"bash -c 'git push'", `sh -euo pipefail -c "env zsh -lc 'git push'"`, "bash <<'E'\ngit push\nE", "sh <<E\ngit push\nE", "bash <<<'git push'",
		"eval git push", "trap 'git push' EXIT", "alias p='git push'",
	} {
		assert.Equal(t, "the forbidden rule for `git push` (test.rules:3)", rules.Judge(analyze(script)).Forbidden, script)
	}
	for _, script := range []string{"echo git push", "git log push", "cat <<'E'\n$(git push)\nE", "# git push", "echo '$(git push)'", "git log $X", "command -v git push"} {
		verdict := rules.Judge(analyze(script))
		assert.Empty(t, verdict.Forbidden+verdict.Doubt, script)
	}
}

func TestWhatMightBeForbiddenIsAskedAbout(t *testing.T) {
	rules := mustParse(t, `prefix_rule(["git", "push"], "forbidden")`)
	for _, script := range []string{
		"git $VERB", "$CMD", "$(echo git) push", "git pus?", "{git,push}", `git $'\x70ush'`, "git -C . $VERB",
		`eval "$X"`, `bash -c "$X"`, "echo git push | sh", "env -S 'git push'", "xargs git", "xargs -I% % push", "timeout $T ls", "sudo -s",
	} {
		verdict := rules.Judge(analyze(script))
		assert.Contains(t, verdict.Doubt, "may meet the forbidden rule at test.rules:1", script)
		assert.Equal(t, Verdict{}, Rules{}.Judge(analyze(script)), "without rules, %s is for the sandbox to hold", script)
	}
}

func TestAnUnreadableScriptIsAskedAbout(t *testing.T) {
	for want, script := range map[string]string{
		"closing quote":     "echo 'a",
		"nested too deeply": strings.Repeat("$(", 400_000),
		"1 MiB":             strings.Repeat("ls;", maxScriptSize),
		"16 wrappers":       strings.Repeat("env ", 200_000) + "ls",
		"carriage return":   "echo \\\r\nrm x",
	} {
		assert.Contains(t, Rules{}.Judge(analyze(script)).Doubt, want)
	}
}

func TestProvablyReadOnly(t *testing.T) {
	for _, script := range []string{
		"ls -la *.go", "cat a | grep -n x | head -5", "cd src && rg -n foo", "sed -n '1,20p;40p' a", "git status; git --no-pager diff HEAD~1", "git branch -a",
		`find . -name '*.go' -exec grep -l x {} +`, "find . -type f | xargs wc -l", `for f in a b; do wc "$f" ${f}; done`, "ls 2>/dev/null >&2", "wc -l <a",
		"/usr/bin/env ls", "bash -c 'ls'", "echo $(pwd)", "[ -f a ] && printf '%s\\n' a", "cat <<E\nhi\nE", "command -v go",
	} {
		assert.Equal(t, Verdict{Allowed: "it only reads"}, Rules{}.Judge(analyze(script)), script)
	}
	for _, script := range []string{
		"touch a", "ls >a", "ls >>a", "ls &>a", "ls >&a", "cat <>a", "cat </dev/tcp/127.0.0.1/1", "ls > $F", "./ls", "/tmp/ls", "/bin/../tmp/ls", "./bash -c ls",
		"PATH=. ls", "PATH=.; ls", "export PATH=.; ls", "env PATH=. ls", "for PATH in .; do ls; done", "ls() { touch a; }; ls", "echo ${PATH:=.}", "echo ${x@P}", "echo $((x))",
		"printf -v PATH .", "test -v 'a[$(touch a)]'", "echo $(touch a)", "cat <(touch a)", "sudo ls", "bash -i -c ls", "bash script.sh", "fish -c ls", "bash <<E\nhead -c1\n#touch a\nE",
		"find . -fprint a", "find . -exec touch {} +", "find . $ACTION", "find . -exec ls $END -fls a ';'", "sed -i s/a/b/ f", "sed -n 'w a' f", "sed -n 1p -i f", "sort -o a b", "sort --out=a b", "sort *", "uniq a b",
		"rg --pre=sh x", "git -c core.pager=sh log", "git diff --output=a", "git branch new", "git grep -Osh x", "date -s now", "xargs sort", "ls\r#;touch a",
	} {
		assert.Empty(t, Rules{}.Judge(analyze(script)).Allowed, script)
	}
	assert.Empty(t, Rules{}.Judge(Analyze([]string{"/tmp/bash", "-c", "ls"}, shell)).Allowed)
	assert.Empty(t, Rules{}.Judge(Analyze([]string{"/usr/bin/python3", "-c", "ls"}, shell)).Allowed)
}

func TestDestructiveCommands(t *testing.T) {
	for _, script := range []string{
		"rm -f a", "rm a -R", "rm --recur a", "ls | xargs rm -rf", "sudo /bin/rm -rf $X", "find . -delete", "dd if=a of=b", "mkfs.ext4 a",
		"git reset --hard", "git -C a clean -fdx", "git checkout -- a", "git restore a", "git push --force", "git push origin +main", "git branch -D a", "git stash drop",
		"git switch -C a", "git tag -d a", "git update-ref -d a", "git reflog expire --all", "git gc --prune=now", "git worktree remove -f a", "git rm -f a",
	} {
		assert.Contains(t, Rules{}.Judge(analyze(script)).Destructive, "destroys data", script)
	}
	for _, script := range []string{"rm a", "echo rm -rf", "git reset a", "git clean -n", "git checkout main", "git restore --staged a", "git push", "git branch -d a", "git gc", "git rm --cached -f a"} {
		assert.Empty(t, Rules{}.Judge(analyze(script)).Destructive, script)
	}

	rules := mustParse(t, `
prefix_rule(["git", "push"])
prefix_rule(["rm", "-rf", "build"])`)
	assert.NotEmpty(t, rules.Judge(analyze("git push -f")).Destructive)
	assert.NotEmpty(t, rules.Judge(analyze("rm -rf build")).Allowed)
}

func TestWhatAnAllowRuleCovers(t *testing.T) {
	rules := mustParse(t, `
prefix_rule(["make", "test"])
prefix_rule([["bash", "env", "sudo", "find"]])
prefix_rule(["sudo", "apt", "update"])
prefix_rule(["git", "commit"], outside_sandbox=True)`)
	for script, want := range map[string]string{
		"make test V=1 2>&1 | tail":           "inside",
		"timeout 9 /usr/bin/make test":        "inside",
		"sudo apt update":                     "inside",
		"git commit -m x && cat secret":       "inside",
		"git commit -F- <secret":              "inside",
		"git commit; head -n 5 secret":        "inside",
		"git commit | grep -r key":            "inside",
		"cd a && git commit -m x | tail -n 5": "outside",
		"git commit | grep -v x | wc -l":      "outside",
		"make test >log":                      "",
		"make test $X":                        "",
		"make test $(touch a)":                "",
		"A=1 make test":                       "",
		"make test; make ship":                "",
		"./make test":                         "",
		"bash -c 'make ship'":                 "",
		"bash <<<'make ship'":                 "",
		"env make ship":                       "",
		"sudo make test":                      "",
		`find . -exec make ship \;`:           "",
	} {
		verdict := rules.Judge(analyze(script))
		assert.Equal(t, want != "", verdict.Allowed != "", script)
		assert.Equal(t, want == "outside", verdict.AllowedOutside != "", script)
	}
}

func TestOfferIsNarrowAndSettlesTheQuestion(t *testing.T) {
	rules := mustParse(t, `
prefix_rule(["grep"])
prefix_rule(["helm"], "prompt")`)
	for _, c := range []struct {
		script    string
		need      Need
		suggested string
		want      string
	}{
		{"make test | grep ok", ToRun, "", "[commands that start with `make test`]"},
		{"npm run build -- --watch", ToRun, "npm", "[commands that start with `npm run build`]"},
		{"go test -race ./...", ToRun, "go test -race", "[commands that start with `go test -race`]"},
		{"git add . && git commit -m 'a b'", ToLeave, "", "[commands that start with `git add` outside the sandbox commands that start with `git commit` outside the sandbox]"},
		{"make", ToRun, "", "[exactly `make`]"},
		{"python3 -c 'print(1)'", ToRun, "python3 -c", "[exactly `python3 -c \"print(1)\"`]"},
		{"docker run alpine", ToLeave, "", "[exactly `docker run alpine` outside the sandbox]"},
		{"docker run --rm alpine", ToLeave, "docker run --rm", "[exactly `docker run --rm alpine` outside the sandbox]"},
		{"docker compose exec db ls", ToLeave, "", "[exactly `docker compose exec db ls` outside the sandbox]"},
		{"git -C app commit", ToLeave, "git -C app", "[exactly `git -C app commit` outside the sandbox]"},
		{"sudo make install", ToRun, "", "[exactly `sudo make install`]"},
		{"rm -rf build && make >log", ToDestroy, "rm -rf", "[exactly `rm -rf build`]"},
		{"rm -rf $X", ToDestroy, "", "[]"},
		{"make test >log", ToRun, "", "[]"},
		{"helm list", ToRun, "", "[]"},
		{"a; b; c; d", ToRun, "", "[]"},
	} {
		script := analyze(c.script)
		grants := rules.Offer(script, c.need, strings.Fields(c.suggested))
		require.Equal(t, c.want, fmt.Sprint(grants), c.script)
		after := rules.With(grants).Judge(script)
		settled := map[Need]bool{ToDestroy: after.Destructive == "", ToRun: after.Allowed != "", ToLeave: after.AllowedOutside != ""}
		assert.Equal(t, len(grants) > 0, settled[c.need], c.script)
		assert.Equal(t, c.need == ToLeave, settled[ToLeave], c.script)
	}
	assert.Empty(t, Rules{}.With([]Grant{{Command: []string{"make"}, Exact: true}}).Judge(analyze("make ship")).Allowed)
}

// Whatever follows a forbidden command, the script is never allowed.
func FuzzJudge(f *testing.F) {
	for _, seed := range []string{"ls | wc", "env -u A xargs -I{} sh -c 'find -exec {} +'", "bash <<E\n$x\nE", "git -C", "timeout -k", "su -c"} {
		f.Add(seed)
	}
	rules := mustParse(f, `prefix_rule(["launch"], "forbidden")`)
	f.Fuzz(func(t *testing.T, text string) {
		script := analyze("launch\n" + text)
		verdict := rules.Judge(script)
		require.NotEmpty(t, verdict.Forbidden+verdict.Doubt)
		require.Empty(t, verdict.Allowed+verdict.AllowedOutside)
		for _, grant := range rules.Offer(analyze(text), ToLeave, nil) {
			require.False(t, slices.Contains(grant.Command, unknown))
		}
	})
}
