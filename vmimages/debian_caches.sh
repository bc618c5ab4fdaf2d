#!/bin/sh
# Runs inside a Debian root whenever packages have been installed in it.
set -eu

# fontconfig trusts its cache while the folders' times match to the nanosecond,
# and some file systems keep only seconds.
if command -v fc-cache >/dev/null; then
	mkdir -p /usr/local/share/fonts
	find /usr/share/fonts /usr/local/share/fonts -type d -exec touch -d @1700000000 {} +
	fc-cache --system-only --really-force
fi

if [ -d /usr/lib/python3/dist-packages/matplotlib ]; then
	export MPLCONFIGDIR=/var/cache/matplotlib
	rm -rf "$MPLCONFIGDIR"
	# The commented lines of this file are matplotlib's defaults, which outlast
	# rcdefaults(). The second family draws only the glyphs that the first lacks.
	if [ -e /usr/share/fonts/truetype/wqy/wqy-microhei.ttc ]; then
		defaults=$(python3 -c 'import matplotlib; print(matplotlib.get_data_path())')/matplotlibrc
		sed -i --follow-symlinks 's/^#font.family: *sans-serif$/&, WenQuanYi Micro Hei/' "$defaults"
	fi
	python3 -c 'import matplotlib.font_manager'
fi

find /var/log -type f -delete
rm -rf /var/cache/apt/*.bin /var/cache/debconf/*-old /var/lib/dpkg/*-old /root/.cache
