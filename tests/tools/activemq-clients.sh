#!/usr/bin/env bash
# Compiles the tests' Java clients into the cache folder $1, and prints their class path.
set -euo pipefail
here=$(dirname "$0")
jars=$(bash "$here/activemq.sh")
classes=$1/activemq-clients
if [ ! -e "$classes/built" ] || [ -n "$(find "$here/../activemq/java" -newer "$classes/built")" ]; then
  rm -rf "$classes"
  javac -encoding UTF-8 -Xlint:all,-path -Werror -cp "$jars/*" -d "$classes" "$here"/../activemq/java/*.java >&2
  touch "$classes/built"
fi
echo "$classes:$jars/*"
