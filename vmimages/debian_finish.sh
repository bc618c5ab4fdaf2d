#!/bin/sh
# Runs inside a new Debian root, after its packages are installed. SUITE is its code name.
set -eu

# A job's root is read-only, so a module not compiled now is compiled on every import.
# A package may ship a file that does not compile, such as a template.
rm /usr/sbin/py3compile
python3 -m compileall -qq -j 0 /usr/lib/python3 /usr/lib/python3.* || true

# With py3compile back, an upgrade of these packages must find all of its files.
sed -i /dist-packages/d /etc/dpkg/dpkg.cfg.d/99mmdebstrap

# The OpenAI Agents SDK works in the first, and deepagents writes to the others.
install -d -o 1000 -g 1000 /workspace /large_tool_results /conversation_history

# Nobody is there to answer, so apt need not gather a package's questions first.
echo 'debconf debconf/frontend select Noninteractive' | debconf-set-selections
rm /etc/apt/apt.conf.d/70debconf

# These were copied from the build host, or describe it.
rm -rf /etc/resolv.conf /etc/hostname /etc/machine-id /etc/apt/sources.list /etc/apt/sources.list.d/*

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
