#!/usr/bin/env bash
# Lints what is not Rust. Java is compiled with -Xlint:all -Werror, and the example in C with
# -Wall -Wextra -Werror by its test.
set -euo pipefail
cd "$(dirname "$0")/../.."
# shellcheck source=tests/tools/debian.sh
source tests/tools/debian.sh

command -v shellcheck >/dev/null || debian_install shellcheck
mapfile -t scripts < <(find . -name target -prune -o -name '*.sh' -print)
shellcheck --external-sources .ci/run "${scripts[@]}"

mkdir -p target/tools
bash tests/tools/activemq-clients.sh target/tools >/dev/null
cc -std=c11 -Wall -Wextra -Werror -fsyntax-only ffi/ibmmq/*.c

command -v npm >/dev/null || debian_install nodejs npm
[ -x target/tools/eslint/node_modules/.bin/eslint ] ||
  npm install --prefix target/tools/eslint --no-audit --no-fund eslint@8.57.1 >&2
target/tools/eslint/node_modules/.bin/eslint --no-eslintrc --config tests/ibmmq/eslint.json tests/ibmmq/*.js
