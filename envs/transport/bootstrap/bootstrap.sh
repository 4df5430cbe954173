# Read by the far machine's sh from its stdin, below the settings $version and $route.
# The braces make sh read all of it before running any; from then on stdin carries
# only what a line that begins with "agent-sidecar-bootstrap" has asked for.
{
	say() { printf '\nagent-sidecar-bootstrap %s\n' "$*"; }
	fail() { printf '%s\n' "$*" >&2; say failed; exit 1; }
	is_ours() { [ "$("$1" version </dev/null)" = "agent-sidecar $version" ]; }

	install_executor() {
		mask=$(umask)
		umask 077
		mkdir -p "$cache/bin" "${program%/*}" || fail "cannot write to $cache"
		partial=$program.$$
		trap 'rm -f "$partial"' EXIT
		trap 'exit 1' HUP PIPE TERM
		: >"$partial" || fail "cannot write to $cache"
		umask "$mask"

		say upload
		head -c "$size" >"$partial" || fail "cannot write to $cache"
		if command -v sha256sum >/dev/null; then
			got=$(sha256sum <"$partial")
		else
			got=$(shasum -a 256 <"$partial") || fail "cannot check the upload without sha256sum or shasum"
		fi
		[ "${got%% *}" = "$sum" ] || fail "the upload was damaged on its way"
		chmod 700 "$partial"
		is_ours "$partial" || fail "the uploaded program does not run as agent-sidecar $version"
		mv -f "$partial" "$program" || fail "cannot write to $cache"
		trap - EXIT HUP PIPE TERM

		find "$cache/bin" -type f -mtime +30 -exec rm -f {} +
		rmdir "$cache"/bin/* 2>/dev/null
	}

	# Succeeds if the folder is this user's, takes files and lets them run.
	can_hold_executor() (
		umask 077
		mkdir -p "$1" && [ -O "$1" ] && mkdir -p "$1/agent-sidecar" && cd "$1/agent-sidecar" && [ -O . ] || exit
		[ -d run ] && exec touch run
		trap 'rm -f "trial.$$"' EXIT
		echo '#!/bin/sh' >"trial.$$" && chmod 700 "trial.$$" && "./trial.$$"
	) 2>/dev/null

	# For a user whom the image lacks, Podman makes up an account whose home is the workdir.
	home_is_a_checkout() {
		[ -e /run/.containerenv ] && [ "$HOME" = "$PWD" ] && [ -e .git ] && [ "${HOME%/*}" != /home ] &&
			grep -q "^[^:]*:[*]:$(id -u):" /etc/passwd
	}

	# A container's user often has no home to write in, and then gets a folder in a temporary one.
	find_room() {
		if [ -z "$HOME" ] || home_is_a_checkout; then export HOME=/; fi
		can_hold_executor "${XDG_CACHE_HOME:-$HOME/.cache}" && return
		for shared in "${TMPDIR:-/tmp}" /tmp /var/tmp /dev/shm; do
			case $shared in /*) own=${shared%/}/agent-sidecar-$(id -u) ;; *) continue ;; esac
			mkdir -m 700 "$own" 2>/dev/null
			listing=$(ls -ld "$own" 2>/dev/null) || continue
			case $listing in drwx--[-S]---*) [ -O "$own" ] ;; *) false ;; esac ||
				fail "$own is not this user's private folder"
			if can_hold_executor "$own"; then
				export XDG_CACHE_HOME="$own" XDG_STATE_HOME="$own/state"
				return
			fi
		done
		fail "no folder takes a program and lets it run: not the home folder, /tmp, /var/tmp or /dev/shm"
	}

	case $route in container-*) find_room ;; esac
	cache=${XDG_CACHE_HOME:-$HOME/.cache}/agent-sidecar
	say platform "$(uname -sm)"
	read -r build sum size || exit 1

	if [ "$build" = none ]; then
		program=$(command -v agent-sidecar) || program=$HOME/.local/bin/agent-sidecar
		is_ours "$program" 2>/dev/null || { say missing; exit 1; }
	else
		program=$cache/bin/$version-$build/agent-sidecar
		[ -x "$program" ] || install_executor
		touch "$program"
	fi

	# Machines may share a home folder, and must not share a server.
	name=$(printf %s "$(uname -n) $version $build" | cksum)
	name=$cache/run/$route-${name%% *}
	(umask 077 && mkdir -p "$cache/run") || fail "cannot write to $cache"

	# A forwarded agent's socket dies with each link, and the server outlives them.
	if [ -S "${SSH_AUTH_SOCK-}" ] && ln -sf "$SSH_AUTH_SOCK" "$name.agent"; then
		SSH_AUTH_SOCK=$name.agent
	fi

	say ready
	exec "$program" stdio-to-uds --start "$name.sock"
}
