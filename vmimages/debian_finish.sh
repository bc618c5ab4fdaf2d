#!/bin/sh
# Runs inside a new Debian root, after its packages are installed.
set -eu

# The root is read-only, so a module not compiled now is compiled on every import.
# A package may ship a file that does not compile, such as a template.
rm /usr/sbin/py3compile
python3 -m compileall -qq -j 0 /usr/lib/python3 /usr/lib/python3.* || true

# A sandbox is thrown away, so there is no system for pip to break.
rm -f /usr/lib/python3*/EXTERNALLY-MANAGED

# fontconfig trusts its cache while the folders' times match to the nanosecond,
# and some file systems keep only seconds.
if command -v fc-cache >/dev/null; then
	mkdir -p /usr/local/share/fonts
	find /usr/share/fonts /usr/local/share/fonts -type d -exec touch -d @1700000000 {} +
	fc-cache --system-only --really-force
fi
if [ -d /usr/lib/python3/dist-packages/matplotlib ]; then
	MPLCONFIGDIR=/var/cache/matplotlib python3 -c 'import matplotlib.font_manager'
fi

# These were copied from the build host, or describe it.
rm -rf /etc/resolv.conf /etc/hostname /etc/machine-id /etc/apt/sources.list /etc/apt/sources.list.d/* \
	/var/log/* /var/cache/debconf/*-old /var/lib/dpkg/*-old /root/.cache
