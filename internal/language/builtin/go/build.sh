# Builds "$@" as one program, or with `test` before them as one test binary.
verb='build -buildmode=exe'
[ "$1" != test ] || { verb='test -c -vet=off'; shift; }

# With no home folder, Go keeps no telemetry.
export GOTOOLCHAIN=local GOCACHE=/tmp/.go-cache GOPATH="${GOPATH:-$HOME/go}"
unset HOME
if [ -e "$WARM/README" ]; then
	# Go does without a cache that it can write, once it believes that this was trimmed today.
	GOCACHE=$WARM
	date +%s >/tmp/.go-trimmed
fi

# Files in folders are packages of the program's module.
for file; do
	shift
	case ${file#./} in */*) ;; *) set -- "$@" "$file" ;; esac
done

# With no module, other packages come from Debian's, and the language stays the newest.
if [ ! -e go.mod ] && grep -qsE '"(github\.com|golang\.org|gopkg\.in)/' "$@"; then
	export GO111MODULE=off GOPATH=/usr/share/gocode
	set -- -gcflags=-lang="$("$TOOL" env GOVERSION | cut -d. -f1,2)" "$@"
fi

# shellcheck disable=SC2086
exec "$TOOL" $verb -buildvcs=false -ldflags='-s -w' -o "$BUILD/main" "$@"
