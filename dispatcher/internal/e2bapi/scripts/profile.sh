# Commands run in login shells, and /etc/profile has just replaced the PATH that they were given.
if [ -n "${BASH_VERSION-}" ] && [ -r /proc/$$/environ ]; then
	while IFS= read -r -d '' e2b_entry; do
		case $e2b_entry in "PATH=$PATH") ;; PATH=?*) PATH=${e2b_entry#PATH=}:$PATH ;; esac
	done </proc/$$/environ
	unset e2b_entry
fi
