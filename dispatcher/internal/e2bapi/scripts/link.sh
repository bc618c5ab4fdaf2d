# Copies a symbolic link. Takes its target, its name, the destination and the owner.
to=$3
case $to in */) to=$to$2 ;; *) [ ! -d "$to" ] || to=$to/$2 ;; esac
mkdir -p -- "$(dirname -- "$to")" && ln -sfn -- "$1" "$to" && chown -h -- "$4" "$to"
