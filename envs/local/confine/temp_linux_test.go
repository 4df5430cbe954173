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
		temp := r.shareTemp(map[string]string{"install.sh": "mine", "shell/.zshrc": "mine"})
		r.listen(temp + "/agent")
		r.cannot("echo x >$T/install.sh", "echo x >>$T/shell/.zshrc", "touch $T/shell/.zshenv", "mkdir $T/shell/d", "rm $T/agent",
			"mv $T/shell $T/aside", "touch $T/a; mv $T/a $T/install.sh", "ln -f old $T/install.sh", "chmod 777 $T/shell", "chmod 707 $T",
			"truncate -s 0 $T/install.sh", "ln $T/install.sh $T/b", "ln -s $T/shell $T/link; touch $T/link/x", "$SELF socket own-unix $T/shell/s",
			"mkdir $T/node-compile-cache", "mkdir $T/.cargo", "ln -s $PWD $T/tmux-1000", "ln -sfn x $TMPDIR/../made/install.sh")
		assert.Equal(r, "minemine", r.can("mkdir -p $T/shell; cat $T/install.sh $T/shell/.zshrc"))
		_, _, denied := r.run("echo x >$T/install.sh")
		assert.True(r, denied, "a retry outside is offered")

		r.workIn(sandbox.Options{Cwd: r.profile.Cwd, Writable: []string{temp}})
		assert.Equal(r, temp+"\n", r.can("echo x >$T/install.sh; echo $TMPDIR"), "the user has opened it")
	})
}

func TestCommandsKeepWhatTheyMakeInATemporaryFolder(t *testing.T) {
	onEach(t, func(r *rig) {
		temp := r.shareTemp(nil)
		r.can(`set -e; cd $T; echo a >file; mkdir -p folder/below; ln -s file link; mkfifo pipe; ln file twin; touch draft; mv draft moved
			cp $OLDPWD/old $TMPDIR; mv $TMPDIR/old arrived; $SELF socket own-unix $T/socket; cd /dev/shm; $SELF socket own-unix s$$; cd $T
			for i in $(seq 8); do echo $i >>raced & echo $i >new$i && mv new$i replaced & done 2>errors; wait; test ! -s errors
			exec 3<>nameless; rm nameless; echo x >/proc/self/fd/3`)
		r.can(`set -e; cd $T; echo b >>file; echo c >>twin; sed -i s/a/b/ file; chmod +x file; touch folder/below/x arrived; mv moved again
			rm -rf file folder link pipe twin again arrived socket raced replaced errors`)
		claims, err := os.ReadDir(strings.TrimSpace(r.can("echo $TMPDIR")) + "/../made")
		require.NoError(r, err)
		assert.Empty(r, claims)

		r.can("touch $T/taken")
		testrig.WriteFile(r, temp+"/mine", "mine")
		require.NoError(r, os.Rename(temp+"/mine", temp+"/taken"))
		r.cannot("echo x >$T/taken")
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
