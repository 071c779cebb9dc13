#!/usr/bin/env bash
# Installs Valgrind and pkg-config from Debian, and prints Valgrind's path.
set -euo pipefail
# shellcheck source=tests/tools/debian.sh
source "$(dirname "$0")/debian.sh"

command -v valgrind >/dev/null || debian_install valgrind
command -v pkg-config >/dev/null || debian_install pkg-config
command -v valgrind
