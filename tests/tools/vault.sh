#!/usr/bin/env bash
# Installs Vault from conda-forge into the cache folder $1, and prints the program's path.
# It is a test tool only: its licence is the BUSL.
set -euo pipefail

prefix="$1/vault-1.21.4"
if [ ! -e "$prefix/installed" ]; then
  if ! command -v micromamba >/dev/null; then
    echo "Vault comes from conda-forge, and micromamba is not on the PATH" >&2
    exit 1
  fi
  rm -rf "$prefix"
  micromamba create --yes --quiet --prefix "$prefix" --override-channels --channel conda-forge \
    vault=1.21.4 >&2
  touch "$prefix/installed"
fi
echo "$prefix/bin/vault"
