#!/usr/bin/env bash
# Unpacks Debian's Prometheus into the cache folder $1, and prints promtool's path.
# Installing the package would start a server.
set -euo pipefail

command -v promtool && exit
prefix="$1/prometheus"
if [ ! -e "$prefix/installed" ]; then
  rm -rf "$prefix"
  mkdir -p "$prefix"
  cd "$prefix"
  as_root=()
  [ "$(id -u)" -eq 0 ] || as_root=(sudo -n)
  # From Debian 13 on, promtool is a package of its own.
  download() { apt-get download -qq promtool 2>/dev/null || apt-get download -qq prometheus; }
  download >&2 || { "${as_root[@]}" apt-get -o DPkg::Lock::Timeout=300 update -qq && download; } >&2
  dpkg-deb --extract ./*.deb . >&2
  rm ./*.deb
  touch installed
fi
echo "$prefix/usr/bin/promtool"
