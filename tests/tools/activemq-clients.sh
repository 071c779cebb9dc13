#!/usr/bin/env bash
# Compiles the tests' Java clients into the cache folder $1, and prints their class path.
set -euo pipefail
here=$(dirname "$0")
jars=$(bash "$here/activemq.sh")
classes=$1/activemq-clients-$(cksum <<<"$jars" | cut -d ' ' -f 1)
if [ ! -e "$classes/built" ] || [ -n "$(find "$here/../activemq/java" -newer "$classes/built")" ]; then
  rm -rf "$classes"
  mkdir -p "$classes"
  cp "$here"/../activemq/java/*.java "$classes"
  # From ActiveMQ 6, JMS is in another package.
  if compgen -G "$jars/activemq-client-[6-9]*.jar" >/dev/null; then
    sed -i -E 's/javax\.jms/jakarta.jms/g' "$classes"/*.java
  fi
  javac -encoding UTF-8 -Xlint:all,-path -Werror -cp "$jars/*" -d "$classes" "$classes"/*.java >&2
  touch "$classes/built"
fi
echo "$classes:$jars/*"
