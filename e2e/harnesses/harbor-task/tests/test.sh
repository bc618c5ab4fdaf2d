#!/bin/sh
holds() { if "$@" >&2; then echo 1; else echo 0; fi; }

cat >/logs/verifier/reward.json <<END
{"solved": $(holds grep -x 42 /etc/answer), "online": $(holds curl -fsS http://MIRROR/package)}
END
