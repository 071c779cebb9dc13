#!/usr/bin/env bash
# Installs SoftHSM from Debian, and prints the path of its PKCS#11 driver.
set -euo pipefail
# shellcheck source=tests/tools/debian.sh
source "$(dirname "$0")/debian.sh"

driver=/usr/lib/softhsm/libsofthsm2.so
if [ ! -e "$driver" ] || ! command -v softhsm2-util >/dev/null; then
  debian_install softhsm2
fi
echo "$driver"
