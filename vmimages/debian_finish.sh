#!/bin/sh
# Runs inside a new Debian root, after its packages are installed. SUITE is its code name.
set -eu

# A job's root is read-only, so a module not compiled now is compiled on every import.
# A package may ship a file that does not compile, such as a template.
rm /usr/sbin/py3compile
python3 -m compileall -qq -j 0 /usr/lib/python3 /usr/lib/python3.* || true

# With py3compile back, an upgrade of these packages must find all of its files.
sed -i /dist-packages/d /etc/dpkg/dpkg.cfg.d/99mmdebstrap

install -d -o 1000 -g 1000 /workspace
echo 'debconf debconf/frontend select Noninteractive' | debconf-set-selections

# fontconfig trusts its cache while the folders' times match to the nanosecond,
# and some file systems keep only seconds.
if command -v fc-cache >/dev/null; then
	mkdir -p /usr/local/share/fonts
	find /usr/share/fonts /usr/local/share/fonts -type d -exec touch -d @1700000000 {} +
	fc-cache --system-only --really-force
fi
if [ -d /usr/lib/python3/dist-packages/matplotlib ]; then
	export MPLCONFIGDIR=/var/cache/matplotlib
	# The commented lines of this file are matplotlib's defaults, which outlast
	# rcdefaults(). The second family draws only the glyphs that the first lacks.
	defaults=$(python3 -c 'import matplotlib; print(matplotlib.get_data_path())')/matplotlibrc
	sed -i --follow-symlinks 's/^#font.family: .*/&, WenQuanYi Micro Hei/' "$defaults"
	python3 -c 'import matplotlib.font_manager'
fi

# These were copied from the build host, or describe it.
rm -rf /etc/resolv.conf /etc/hostname /etc/machine-id /etc/apt/sources.list /etc/apt/sources.list.d/* \
	/var/log/* /var/cache/debconf/*-old /var/lib/dpkg/*-old /root/.cache

cat >/etc/apt/sources.list.d/debian.sources <<END
Types: deb
URIs: http://deb.debian.org/debian
Suites: $SUITE $SUITE-updates
Components: main
Signed-By: /usr/share/keyrings/debian-archive-keyring.gpg

Types: deb
URIs: http://deb.debian.org/debian-security
Suites: $SUITE-security
Components: main
Signed-By: /usr/share/keyrings/debian-archive-keyring.gpg
END

# What apt would keep counts against a sandbox's disk.
cat >/etc/apt/apt.conf.d/50sandfleet <<END
Acquire::Languages "none";
APT::Keep-Downloaded-Packages "false";
END
