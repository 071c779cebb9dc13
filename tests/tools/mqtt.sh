#!/usr/bin/env bash
# Installs Mosquitto's clients from Debian, with the jars that ActiveMQ's MQTT connector needs, and
# prints the folder of those jars.
set -euo pipefail
# shellcheck source=tests/tools/debian.sh
source "$(dirname "$0")/debian.sh"

debian_install mosquitto-clients libmqtt-client-java
echo /usr/share/java
