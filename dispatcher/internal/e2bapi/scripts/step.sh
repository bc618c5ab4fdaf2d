# Runs a command as E2B does. Takes the command, and "home" if there is no workdir.
[ "$2" != home ] || cd 2>/dev/null
export USER="$(id -un 2>/dev/null)"
[ ! -x /bin/bash ] || exec /bin/bash -l -c "$1"
exec /bin/sh -l -c "$1"
