#!/usr/bin/env bash
# Installs Chromium from Debian, and prints its path.
set -euo pipefail
# shellcheck source=tests/tools/debian.sh
source "$(dirname "$0")/debian.sh"

command -v chromium >/dev/null || debian_install chromium
command -v chromium
