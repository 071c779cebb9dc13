#!/usr/bin/env bash
# Stands in for whichever of IBM MQ's commands it is called as, on the sandbox in $MQSEAL_SANDBOX.
#
#   STAND_IN_CONFIG   The members of qm.json, other than the exit.
#   STAND_IN_IGNORES  The Function of an exit that is not to be loaded.
#   STAND_IN_FAILS    A command that fails.
#   STAND_IN_HANGS    A command that does not end.
#   STAND_IN_STOPS    A command during which the script is told to stop.
set -euo pipefail
name=$(basename "$0")
folder=$MQ_DATA_PATH/qmgrs/MQSEALCHECK

setting() { sed -n "s/^ *$1=//p" "$folder/qm.ini"; }

configure() {
  local stanza=null function
  function=$(setting Function)
  if [[ -n $function && $function != "${STAND_IN_IGNORES:-}" ]]; then
    stanza=$(printf '{"module": "%s", "function": "%s", "data": "%s"}' \
      "$(setting Module)" "$function" "$(setting Data)")
  fi
  echo "{\"exit\": $stanza, $STAND_IN_CONFIG}" >"$MQSEAL_SANDBOX/qm.json"
}

case $name in
  "${STAND_IN_FAILS:-}") echo "$name failed on the host $HOSTNAME" && exit 71 ;;
  "${STAND_IN_HANGS:-}") exec sleep 600 ;;
  "${STAND_IN_STOPS:-}") read -r _ _ _ script _ <"/proc/$PPID/stat" && kill "$script" ;;
  crtmqm) mkdir "$folder" "$MQSEAL_SANDBOX" && echo 'Log:' >"$folder/qm.ini" ;;
  strmqm) configure ;;
  dltmqm) rm -r "$folder" "$MQSEAL_SANDBOX" ;;
  endmqm | chgrp) ;;
  dspmqver) echo 0.0.0.0 ;;
  runmqsc)
    sed -n 's/^DEFINE QLOCAL(\([^)]*\)).*/\1/p' | xargs -n 1 mqseal sandbox define "$MQSEAL_SANDBOX"
    ;;
  amqsput*)
    if [ -n "${MQSAMP_USER_ID:-}" ]; then
      # The probe's exit waits for an MQOPEN, which `mqseal sandbox put` does not make.
      MQSEAL_SANDBOX_USER=$MQSAMP_USER_ID "$(dirname "$(setting Module)")/trial-bindings" "$2" stores "$1" text
    else
      tr -d '\n' | mqseal sandbox put "$MQSEAL_SANDBOX" "$1"
    fi
    ;;
  amqsget*)
    while text=$(mqseal sandbox get "$MQSEAL_SANDBOX" "$1"); do echo "message <$text>"; done
    ;;
esac
