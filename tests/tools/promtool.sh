#!/usr/bin/env bash
# Installs Prometheus from conda-forge into the cache folder $1, and prints promtool's path.
# Debian's package would also start a server.
set -euo pipefail

command -v promtool && exit
prefix="$1/prometheus-2.34.0"
if [ ! -e "$prefix/installed" ]; then
  if ! command -v micromamba >/dev/null; then
    echo "promtool comes from conda-forge, and micromamba is not on the PATH" >&2
    exit 1
  fi
  rm -rf "$prefix"
  micromamba create --yes --quiet --prefix "$prefix" --override-channels --channel conda-forge \
    prometheus=2.34.0 >&2
  touch "$prefix/installed"
fi
echo "$prefix/bin/promtool"
