package discover

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"agent-sidecar/envs"
	"agent-sidecar/internal/lazy"
	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/sandbox"
)

const maxGitFile = 1 << 20

// usualPlaces are where people and dev containers keep a checkout. NAME is the project's.
var usualPlaces = strings.Fields(`~/NAME ~/src/NAME ~/code/NAME ~/projects/NAME ~/work/NAME ~/dev/NAME ~/git/NAME ~/repos/NAME
	~/workspace/NAME /workspaces/NAME /workspace/NAME /srv/NAME /workspace /app /src /usr/src/app`)

// FindCheckout returns a writable checkout of a local repository on a machine, or "".
// It looks in workdir, in the usual places, and under the name that the project has here.
func FindCheckout(ctx context.Context, env envs.Environment, project, workdir machine.Path) (machine.Path, error) {
	info, err := env.Info(ctx)
	if err != nil {
		return "", err
	}
	dirs := []machine.Path{workdir}
	if home, err := os.UserHomeDir(); err == nil {
		dirs = append(dirs, info.Home.Resolve(project.RelativeTo(machine.Path(home))))
	}
	for _, place := range usualPlaces {
		dirs = append(dirs, info.Home.Resolve(strings.Replace(strings.TrimPrefix(place, "~/"), "NAME", project.Base(), 1)))
	}
	dirs = append(dirs, project)
	var paths []machine.Path
	for _, dir := range dirs {
		paths = append(paths, dir.Resolve(".git/config"), dir.Resolve(".git/logs/HEAD"))
	}
	files, err := env.Files().Read(ctx, paths, maxGitFile, sandbox.Unconfined())
	if err != nil {
		return "", err
	}

	config, _ := os.ReadFile(string(project.Resolve(".git/config"))) // it need not be a repository
	history, _ := os.ReadFile(string(project.Resolve(".git/logs/HEAD")))
	ours := remotesIn(config)
	for i, dir := range dirs {
		cloned := slices.ContainsFunc(remotesIn(files[2*i].Data), func(url string) bool { return slices.Contains(ours, url) })
		mounted := len(history) > 0 && bytes.Equal(history, files[2*i+1].Data)
		if (cloned || mounted) && len(sandbox.DefaultRoots(dir, info)) > 0 && CheckWritable(ctx, env, dir, false) == nil {
			return dir, nil
		}
	}
	return "", nil
}

var (
	remoteURL = lazy.Regexp(`(?m)^\s*url\s*=\s*"?(?:[a-z+]+://)?(?:[^@/\s]+@)?([^\s"]+?)(?:\.git)?/?"?\s*$`)
	hostEnd   = lazy.Regexp(`:(\d+/)?`)
)

// remotesIn returns the repositories that a git config names, spelled alike for ssh and https.
// A submodule's URL says nothing about which repository this is.
func remotesIn(config []byte) (urls []string) {
	for section := range strings.SplitSeq(string(config), "[") {
		if match := remoteURL().FindStringSubmatch(section); match != nil && strings.HasPrefix(section, "remote ") {
			urls = append(urls, strings.ToLower(hostEnd().ReplaceAllString(match[1], "/")))
		}
	}
	return urls
}

// MirrorFolder returns a folder below home for a project's mirror that no other project gets, of this computer or another.
// Nor does another machine's mirror of it, since machines may share a home folder.
func MirrorFolder(home string, project machine.Path, environmentID string) string {
	host, _ := os.Hostname()
	return fmt.Sprintf("%s/mirrors/%s-%.3x", home, project.Base(), sha256.Sum256([]byte(host+"\x00"+string(project)+"\x00"+environmentID)))
}

// WritableHome returns ~ or, for a container's user who has none to write in, the folder that the bootstrap made instead.
func WritableHome(ctx context.Context, env envs.Environment) (string, error) {
	const script = `case $XDG_CACHE_HOME in /*/agent-sidecar-[0-9]*) printf %s "$XDG_CACHE_HOME" ;; *) printf '~' ;; esac`
	output, _, err := runScript(ctx, env, machine.Command{Argv: []string{"sh", "-c", script}, EnvPolicy: &machine.EnvPolicy{Inherit: "all"}, Login: new(false)})
	return output, err
}

// CheckWritable says why a machine's user cannot work in a folder. With create, it makes a missing one.
func CheckWritable(ctx context.Context, env envs.Environment, dir machine.Path, create bool) error {
	script := `test -d "$1" && test -w "$1"`
	if create {
		script = `mkdir -p "$1" && ` + script
	}
	_, failed, err := runScript(ctx, env, machine.Command{Argv: []string{"sh", "-c", script, "sh", string(dir)}})
	if err == nil && failed {
		return fmt.Errorf("%s is not a folder that you can write on %s", dir, env.ID())
	}
	return err
}

// runScript returns the start of what a command prints.
func runScript(ctx context.Context, env envs.Environment, cmd machine.Command) (output string, failed bool, _ error) {
	const kept = 4 << 10
	cmd.Cwd = "/"
	process, err := env.Start(ctx, cmd, sandbox.Unconfined())
	for err == nil {
		var event machine.Event
		event, err = process.Next(ctx)
		if len(output) < kept {
			output += string(event.Data)
		}
		failed = failed || event.Exit != nil && event.Exit.Code != 0
	}
	if !errors.Is(err, io.EOF) {
		return "", false, err
	}
	return output, failed, nil
}
