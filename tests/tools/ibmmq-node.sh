#!/usr/bin/env bash
# Installs IBM's Node.js client into the cache folder $1, and prints its node_modules folder.
set -euo pipefail
# shellcheck source=tests/tools/debian.sh
source "$(dirname "$0")/debian.sh"

command -v npm >/dev/null || debian_install nodejs npm
prefix=$1/ibmmq-2.1.9
if [ ! -e "$prefix/installed" ]; then
  mkdir -p "$prefix"
  # Its install script would download IBM's C client, whose place the sandbox takes.
  npm install --prefix "$prefix" --ignore-scripts --no-audit --no-fund ibmmq@2.1.9 >&2
  touch "$prefix/installed"
fi
echo "$prefix/node_modules"
