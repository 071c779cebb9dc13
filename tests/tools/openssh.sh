#!/usr/bin/env bash
# Installs ssh-keygen, with which an assessor checks a signature.
set -euo pipefail
# shellcheck source=tests/tools/debian.sh
source "$(dirname "$0")/debian.sh"

debian_install openssh-client
echo /usr/bin/ssh-keygen
