#!/usr/bin/env bash
# private-broker.sh DIR [JAVA OPTION]...
# Runs Debian's ActiveMQ in the foreground, from DIR/conf/activemq.xml, with its data, its log
# and any plugin's files under DIR.
set -euo pipefail
base=$1
shift
home=${ACTIVEMQ_HOME:-/usr/share/activemq}
mkdir -p "$base"/{lib,tmp,data}
cat >"$base/conf/log4j.properties" <<EOF
log4j.rootLogger=INFO, file
log4j.appender.file=org.apache.log4j.FileAppender
log4j.appender.file.file=$base/activemq.log
log4j.appender.file.layout=org.apache.log4j.PatternLayout
log4j.appender.file.layout.ConversionPattern=%d %p %m%n
EOF
# Without localport the broker briefly listens on every address.
exec java -Xmx768m "$@" -Dactivemq.idgenerator.localport=1 -Dactivemq.home="$home" \
  -Dactivemq.base="$base" -Dactivemq.conf="$base/conf" -Dactivemq.data="$base/data" \
  -Dactivemq.classpath="$base/conf" -Djava.io.tmpdir="$base/tmp" \
  -jar "$home/bin/activemq.jar" start "xbean:file:$base/conf/activemq.xml"
