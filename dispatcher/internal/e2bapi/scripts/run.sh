# Runs the template's commands, which lie beside this file.
#   start           becomes the start command
#   ready SECONDS   repeats the ready command until it passes
#   try SECONDS     does both, for a build
here=${0%/*}
given_path=$PATH
PATH=$PATH:/usr/sbin:/usr/bin:/sbin:/bin

# The SDKs' waits use these two, which slim images lack.
stand_ins='
command -v ss >/dev/null || ss() { grep -hsE "^ *[0-9]+: [0-9A-F]+:$(printf %04X "${4#:}") 0+:0000 " /proc/net/tcp /proc/net/tcp6 /proc/net/udp /proc/net/udp6; }
command -v pgrep >/dev/null || pgrep() { grep -hsE -- "$1" /proc/[0-9]*/comm | grep .; }
'

become() {
	account=$(cat "$here/user") folder=$(cat "$here/workdir") shell=/bin/bash
	[ -x $shell ] || shell=/bin/sh
	set -- $shell -l -c "$1"
	name=${account%%:*}
	if [ "$(id -u)" = 0 ] && [ "$account" != root ]; then
		uid=$(id -u "$name" 2>/dev/null) || uid=$name
		gid=$(id -g "$name" 2>/dev/null) || gid=0
		[ "$name" = "$account" ] || gid=${account#*:}
		groups=$(id -G "$name" 2>/dev/null | tr ' ' ,)
		HOME=$(getent passwd "$name" | cut -d: -f6)
		set -- setpriv --reuid "$uid" --regid "$gid" --groups "${groups:-$gid}" "$@"
	fi
	export HOME="${HOME:-/}" USER="$name" LOGNAME="$name"
	if [ -n "$folder" ]; then cd "$folder" || exit; else cd 2>/dev/null; fi
	[ "$1" != setpriv ] || { shift; set -- "$(command -v setpriv || echo setpriv)" "$@"; }
	PATH=$given_path exec "$@"
}

case $1 in
start)
	become "$(cat "$here/start")"
	;;
ready)
	deadline=$(($(date +%s) + $2))
	until said=$(become "$stand_ins$(cat "$here/ready")" 2>&1); do
		[ "$said" = "${said_before-}" ] || printf '%s\n' "$said"
		said_before=$said
		[ "$(date +%s)" -lt "$deadline" ] || { echo "The ready command did not pass within $2 s." >&2; exit 1; }
		sleep 0.1
	done
	;;
try)
	PATH=$given_path /bin/sh "$0" ready "$2" &
	waiting=$!
	{ PATH=$given_path /bin/sh "$0" start || { echo "The start command failed with exit code $?." >&2; kill $waiting; }; } &
	{ sleep $(($2 + 5)); echo "The ready command did not end within $2 s." >&2; kill $waiting; } &
	wait $waiting 2>/dev/null || exit 1
	;;
esac
