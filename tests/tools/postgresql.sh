#!/usr/bin/env bash
# Installs PostgreSQL and its JDBC driver from Debian, and prints the folder of the server's programs.
set -euo pipefail
# shellcheck source=tests/tools/debian.sh
source "$(dirname "$0")/debian.sh"

compgen -G '/usr/lib/postgresql/*/bin/postgres' >/dev/null || debian_install postgresql
[ -e /usr/share/java/postgresql.jar ] || debian_install libpostgresql-jdbc-java
servers=(/usr/lib/postgresql/*/bin/postgres)
dirname "${servers[-1]}"
