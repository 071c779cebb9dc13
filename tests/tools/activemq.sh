#!/usr/bin/env bash
# Installs a JDK and ActiveMQ from Debian, and prints the folder of the broker's jars.
# ACTIVEMQ_HOME names another distribution to use.
set -euo pipefail
# shellcheck source=tests/tools/debian.sh
source "$(dirname "$0")/debian.sh"

command -v javac >/dev/null || debian_install default-jdk-headless
if [ -z "${ACTIVEMQ_HOME:-}" ]; then
  [ -d /usr/share/activemq/lib ] || debian_install activemq
elif [ ! -f "$ACTIVEMQ_HOME/bin/activemq.jar" ]; then
  echo "ACTIVEMQ_HOME has no bin/activemq.jar: set it to the folder of an unpacked ActiveMQ" >&2
  exit 1
fi
echo "${ACTIVEMQ_HOME:-/usr/share/activemq}/lib"
