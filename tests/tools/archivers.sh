#!/usr/bin/env bash
# Installs the programs with which administrators pack and list files.
set -euo pipefail
# shellcheck source=tests/tools/debian.sh
source "$(dirname "$0")/debian.sh"

debian_install bsdextrautils bzip2 cpio libarchive-tools lz4 openssl pbzip2 xxd xz-utils zip zstd
echo /usr/bin
