# Prints the files that some git commands would write, from the top of the working tree, each ending in NUL.
# The gate appends a call for each policy.GitStep. This runs in the sandbox, and can write only git's objects.
# A step that fails prints nothing: the real command will fail there too, and say why.

export GIT_OPTIONAL_LOCKS=0 GIT_TERMINAL_PROMPT=0
git() { command git -c core.fsmonitor=false -c diff.relative=false -c log.showSignature=false "$@"; }

# What the steps so far would have left.
branch=$(git symbolic-ref -q --short HEAD)
head=HEAD
incoming=   # a line of "ID REMOTE/BRANCH" for each branch that was fetched
fetched=    # FETCH_HEAD
staged=     # a name on each line
committed=

lines() { printf '%s\n' "$1" | tr '\n' '\0'; }
differing() { git diff -z --name-only --no-renames --no-ext-diff "$@"; }
touched() { git log -z --name-only --no-renames --format= -m "$@" --; }
state() { cat "$(git rev-parse --git-path "$1")" 2>/dev/null; }
enabled() { value=$(git config "$1") && [ "$value" != false ]; }

# resolve prints the ID of a commit, as it will be after the fetches so far.
resolve() {
	case $1 in
	'@{u}' | '@{upstream}') set -- "$(git rev-parse --abbrev-ref "$branch@{upstream}" 2>/dev/null)" ;;
	FETCH_HEAD) set -- "${fetched:-FETCH_HEAD}" ;;
	HEAD | HEAD[~^]*) set -- "$head${1#HEAD}" ;;
	esac
	id=$(printf '%s\n' "$incoming" | while read -r id name; do [ "$name" != "$1" ] || echo "$id"; done | tail -n 1)
	git rev-parse -q --verify "${id:-$1}^{commit}" 2>/dev/null
}

# guess is resolve for git switch, which also takes a branch that only a remote has.
guess() {
	resolve "$1" && return
	for remote in $(git remote); do
		resolve "$remote/$1" && return
	done
	return 1
}

# unknown succeeds for a revision that only the real shell knows. Any recent branch may be meant.
unknown() {
	[ "$1" = '?' ] || return
	for id in $(git for-each-ref --count=50 --sort=-committerdate --format='%(objectname)' refs/heads refs/remotes refs/stash); do
		differing "$head" "$id" --
	done
}

dirty() { differing -- "$@"; differing --cached -- "$@"; }
untracked() { git ls-files -z --full-name --others "$@"; }
tracked() { [ $# = 0 ] || git ls-files -z --full-name -- "$@"; }
patch() { [ $# = 0 ] || git apply --numstat -- "$@" | cut -f 3- | tr '\n' '\0'; }

rename() {
	tracked "$1"
	for target; do :; done
	[ ! -d "$target" ] || target=$target/${1##*/}
	printf '%s\0' "$(git rev-parse --show-prefix)$target"
	shift
	[ $# -lt 2 ] || rename "$@"
}

# restore takes a commit, or nothing for the index. Git also rewrites a file of which only the time has changed.
restore() {
	source=$1
	shift
	if [ -z "$source" ]; then
		git diff-files -z --name-only -- "$@"
	elif unknown "$source"; then
		dirty "$@"
	else
		git diff-index -z --name-only "$(resolve "$source")" -- "$@"
	fi
}

stage() {
	[ $# = 0 ] || staged="$staged
$({ differing -- "$@"; untracked --exclude-standard -- "$@"; } | tr '\0' '\n')"
}

commit() {
	committed="$staged
$(differing --cached | tr '\0' '\n')"
}

move() {
	lines "$committed"
	unknown "$1" && return
	to=$(guess "$1") || return
	differing "$head" "$to" --
	head=$to
}

switch() { move "$1" && branch=$(git rev-parse -q --verify --abbrev-ref "$1" || echo "$1"); }

checkout() {
	if [ "$1" != '?' ] && ! guess "$1" >/dev/null; then
		restore '' "$@"
	elif [ $# = 1 ]; then
		switch "$1"
	else
		restore "$@"
	fi
}

# worktree prints what a new one would hold that this one does not.
worktree() { unknown "$1" || differing --diff-filter=d "$head" "$(guess "$1")" --; }

unstash() {
	case $1 in
	'?') unknown "$1"; return ;;
	*[!0-9]*) stash=$1 ;;
	*) stash="stash@{$1}" ;;
	esac
	[ -z "$2" ] || move "$stash^"
	differing "$stash^" "$stash" --
	git ls-tree -z -r --name-only --full-tree "$stash^3"
}

merge() {
	[ $# != 0 ] || set -- '@{upstream}'
	! enabled merge.autoStash || dirty :/
	for other; do
		unknown "$other" || differing "$head...$(resolve "$other")" --
	done
}

# rebase takes the upstream, and the new base if the commits are replayed in any case.
rebase() {
	! enabled rebase.autoStash || dirty :/
	unknown "$1" || unknown "$2" && return
	upstream=$(resolve "$1") || return
	[ -n "$2" ] || ! git merge-base --is-ancestor "$upstream" "$head" || return
	touched "$upstream..$head"
	lines "$committed"
	differing "$head" "$(resolve "${2:-$1}")" --
}

pick() {
	for commits; do
		unknown "$commits" || touched --no-walk "$(resolve "$commits" || echo "$commits")"
	done
}

autostashed() {
	for file in MERGE_AUTOSTASH rebase-merge/autostash rebase-apply/autostash; do
		stash=$(state $file) && unstash "$stash"
	done
}

resume() {
	autostashed
	{ state rebase-merge/git-rebase-todo; state sequencer/todo | tail -n +2; } | while read -r action id _; do
		case $action in '#'* | exec | x) ;; *) touched --no-walk "$id" ;; esac
	done
	original=$(state rebase-apply/orig-head) && differing HEAD "$original" --
}

abort() {
	autostashed
	differing --cached
	original=$(state rebase-merge/orig-head || state rebase-apply/orig-head || state sequencer/head) && restore "$original" :/
}

# bisect may stop at any commit between its bounds, and ends where it began.
bisect() {
	bounds=$(git for-each-ref --format='%(objectname)' refs/bisect; for name in "$@" "$(state BISECT_START)"; do resolve "$name"; done)
	for id in $bounds; do touched "$head...$id"; done
}

# fetch downloads the objects, which the real command then has, and moves no ref.
fetch() {
	remote=${1:-$(git config "branch.$branch.remote" || echo origin)}
	[ $# = 0 ] || shift
	git fetch -q --dry-run --no-auto-gc --no-recurse-submodules -- "$remote" "$@" || return
	incoming="$incoming
$(git ls-remote -- "$remote" | while read -r id ref; do printf '%s %s\n' "$id" "$remote/${ref#refs/heads/}"; done)"
	ref=${1:-$(git config "branch.$branch.merge" || echo HEAD)}
	ref=${ref%%:*}
	fetched=$(resolve "$remote/${ref#refs/heads/}" || resolve "$remote/refs/tags/$ref" || resolve "$remote/refs/$ref")
}

pull() {
	how=$1
	shift
	unknown "$1" || unknown "$2" && return
	fetch "$@" || return
	if [ "$how" = rebase ] || enabled pull.rebase || enabled "branch.$branch.rebase"; then
		rebase "$fetched"
	else
		merge "$fetched"
	fi
}
