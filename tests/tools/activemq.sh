#!/usr/bin/env bash
# Installs ActiveMQ and a JDK from Debian, and prints the folder of the broker's jars.
set -euo pipefail
# shellcheck source=tests/tools/debian.sh
source "$(dirname "$0")/debian.sh"

command -v javac >/dev/null || debian_install default-jdk-headless
[ -d /usr/share/activemq/lib ] || debian_install activemq
echo /usr/share/activemq/lib
