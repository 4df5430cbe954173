//go:build sandbox

package confine

import (
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/sandbox"
	"agent-sidecar/internal/testrig"
)

// shareTemp gives the rig a temporary folder, $T, in which the user has these files.
func (r *rig) shareTemp(files map[string]string) (temp string) {
	temp = testrig.Dir(r, files)
	r.Setenv("TMPDIR", temp)
	r.env = append(r.env, "TMPDIR="+temp, "T="+temp)
	r.workIn(sandbox.Options{Cwd: r.profile.Cwd})
	return temp
}

func (r *rig) workIn(options sandbox.Options) {
	options.Mode = sandbox.WorkspaceWrite
	r.profile = sandbox.New(options, machine.Info{TempDirs: []machine.Path{machine.Path(os.TempDir())}})
}

func TestTheUsersTemporaryFilesCannotBeChanged(t *testing.T) {
	onEach(t, func(r *rig) {
		temp := r.shareTemp(map[string]string{"install.sh": "mine", "shell/.zshrc": "mine", "notes.log": "mine"})
		r.listen(temp + "/agent")
		r.cannot("echo x >$T/install.sh", "echo x >>$T/shell/.zshrc", "touch $T/shell/.zshenv", "mkdir $T/shell/d", "rm $T/agent",
			"mv $T/shell $T/aside", "touch $T/a.log; mv $T/a.log $T/install.sh", "ln -f old $T/install.sh", "chmod 777 $T/shell", "chmod 707 $T",
			"truncate -s 0 $T/install.sh", "ln $T/install.sh $T/b.log", "ln -s $T/shell link; touch link/x", "$SELF socket own-unix $T/shell/s",
			"echo x >>$T/notes.log", "ln -sfn x $TMPDIR/../made/install.sh")
		assert.Equal(r, "minemine", r.can("mkdir -p $T/shell; cat $T/install.sh $T/shell/.zshrc"))
		_, _, denied := r.run("echo x >$T/install.sh")
		assert.True(r, denied, "a retry outside is offered")

		r.workIn(sandbox.Options{Cwd: r.profile.Cwd, Writable: []string{temp}})
		assert.Equal(r, temp+"\n", r.can("echo x >$T/install.sh; echo $TMPDIR"), "the user has opened it")
	})
}

func TestCommandsLeaveNothingWhereTheUsersProgramsLook(t *testing.T) {
	onEach(t, func(r *rig) {
		temp := r.shareTemp(nil)
		r.can("cd $TMPDIR; touch file; mkdir folder; ln -s $HOME/.bashrc link")
		for _, name := range []string{"json.py", "json", "node_modules", ".cargo", "tsconfig.json", "Gemfile", "tmux-1000", "CMakeCache.txt", "4739201847563920175.go"} {
			r.cannot("touch $T/"+name, "mkdir $T/"+name, "mv $TMPDIR/folder $T/"+name, "ln $TMPDIR/file $T/"+name, "$SELF socket own-unix $T/"+name)
		}
		r.cannot("ln -s $HOME/.bashrc $T/out.log", "mv $TMPDIR/link $T/out.log", "ln -P $TMPDIR/link $T/out.log")
		left, err := os.ReadDir(temp)
		require.NoError(r, err)
		require.Len(r, left, 1)
		assert.Equal(r, sandbox.OwnTempName(), left[0].Name())
	})
}

func TestCommandsKeepWhatTheyMakeInATemporaryFolder(t *testing.T) {
	onEach(t, func(r *rig) {
		temp := r.shareTemp(nil)
		r.env = append(r.env, "FOLDER=junit4739201847563920175")
		r.can(`set -e; cd $T; echo a >a.log; mkdir -p $FOLDER/below; ln -s below $FOLDER/link; mkfifo pipe.out; ln a.log twin.log
			touch draft.log; mv draft.log moved.log; cp $OLDPWD/old $TMPDIR; mv $TMPDIR/old arrived.bak
			$SELF socket own-unix $T/.java_pid7.tmp; cd /dev/shm; $SELF socket own-unix s$$; cd $T
			for i in $(seq 8); do echo $i >>raced.log & echo $i >$i.log && mv $i.log replaced.log & done 2>x.err; wait; test ! -s x.err
			exec 3<>nameless.log; rm nameless.log; echo x >/proc/self/fd/3; rm $(mktemp -p $T)`)
		r.can(`set -e; cd $T; echo b >>a.log; echo c >>twin.log; sed -i s/a/b/ a.log; chmod +x a.log; touch $FOLDER/below/x arrived.bak
			mv moved.log again.log; rm -rf $FOLDER *.* .java_pid7.tmp`)
		claims, err := os.ReadDir(strings.TrimSpace(r.can("echo $TMPDIR")) + "/../made")
		require.NoError(r, err)
		assert.Empty(r, claims)

		r.can("touch $T/taken.log")
		testrig.WriteFile(r, temp+"/mine", "mine")
		require.NoError(r, os.Rename(temp+"/mine", temp+"/taken.log"))
		r.cannot("echo x >$T/taken.log")
	})
}

func TestEachProjectsCommandsHaveATMPDIROfTheirOwn(t *testing.T) {
	onEach(t, func(r *rig) {
		temp := r.shareTemp(map[string]string{"node-compile-cache/mine": ""})
		made := strings.TrimSpace(r.can("mkdir $TMPDIR/node-compile-cache && mktemp"))
		assert.True(r, strings.HasPrefix(made, temp+"/"), made)
		r.can("echo x >" + made)
		r.workIn(sandbox.Options{Cwd: at(r.dir, "home")[0]})
		r.cannot("echo x >" + made)

		r.env[len(r.env)-2] = "TMPDIR=" + r.dir + "/home"
		assert.Equal(r, r.dir+"/home\n", r.can("echo $TMPDIR"), "one that commands can write stays")
	})
}
