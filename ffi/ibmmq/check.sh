#!/usr/bin/env bash
# NOT YET RUN AGAINST IBM MQ. Only its probe has been run, on mqseal's sandbox.
#
# Makes a scratch queue manager, prints what it does where IBM's documentation leaves room, tries
# mqseal on it, and deletes it. Run it from where `make install` put it, as a member of mqm, on a
# machine with IBM MQ's server, client and samples, and a C compiler.
#
# To see MQAXC.UserId under ADOPTCTX(YES), set MQSAMP_USER_ID to another member of mqm, and type
# that user's password when asked.
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
mq=${MQ_INSTALLATION_PATH:-/opt/mqm}
data=${MQ_DATA_PATH:-/var/mqm}
port=${MQSEAL_CHECK_PORT:-14199}
manager=MQSEALCHECK
PATH=$here/../../../bin:$mq/bin:$mq/samp/bin:$PATH

command -v crtmqm >/dev/null || { echo "IBM MQ is not in $mq: set MQ_INSTALLATION_PATH." >&2; exit 2; }
crtmqm "$manager" >/dev/null
work=$(mktemp -d /tmp/mqs.XXXXXX)
trap 'endmqm -i "$manager" >/dev/null 2>&1 || true; dltmqm "$manager" >/dev/null || true; rm -rf "$work"' EXIT
ini=$data/qmgrs/$manager/qm.ini
cp "$ini" "$work/qm.ini"

# restart STANZA: the queue manager with this exit alone.
restart() {
  endmqm -i "$manager" >/dev/null 2>&1 || true
  chgrp -R mqm "$work"
  chmod -R g+rwX "$work"
  printf '%s\n%s\n' "$(cat "$work/qm.ini")" "$1" >"$ini"
  strmqm "$manager" >/dev/null
}

# held WHAT COMMAND...
failures=0
held() {
  if "${@:2}" >"$work/output" 2>&1; then echo "yes  $1"; else echo "no   $1"; failures=1; fi
}

cc -shared -fPIC -DPROBE_EXIT -o "$work/exit" "$here/probe.c"
cp "$work/exit" "$work/exit_r"
cc -o "$work/bindings" "$here/probe.c" -L"$mq/lib64" -Wl,-rpath,"$mq/lib64" -lmqm_r
cc -o "$work/client" "$here/probe.c" -L"$mq/lib64" -Wl,-rpath,"$mq/lib64" -lmqic_r
touch "$work/notes"
restart "$(printf 'ApiExitLocal:\n Name=probe\n Sequence=1\n Function=ProbeInit\n Module=%s\n Data=%s' "$work/exit" "$work/notes")"
runmqsc "$manager" >/dev/null <<EOF
DEFINE QLOCAL(PLAIN) DEFPSIST(YES)
DEFINE QLOCAL(SEALED) DEFPSIST(YES)
DEFINE QLOCAL(MQSEAL.QUARANTINE)
DEFINE CHANNEL(CHECK) CHLTYPE(SVRCONN)
SET CHLAUTH(CHECK) TYPE(BLOCKUSER) USERLIST('nobody')
ALTER AUTHINFO(SYSTEM.DEFAULT.AUTHINFO.IDPWOS) AUTHTYPE(IDPWOS) CHCKCLNT(OPTIONAL) ADOPTCTX(YES)
REFRESH SECURITY TYPE(CONNAUTH)
DEFINE LISTENER(CHECK) TRPTYPE(TCP) IPADDR('127.0.0.1') PORT($port) CONTROL(QMGR)
START LISTENER(CHECK)
EOF
sleep 3
export MQSERVER="CHECK/TCP/127.0.0.1($port)"
for mode in bindings client; do
  printf '\nFor a program in %s mode:\n' "$mode"
  "$work/$mode" "$manager" PLAIN "$work/notes"
done
if [ -n "${MQSAMP_USER_ID:-}" ]; then
  amqsputc PLAIN "$manager" < <(read -rsp 'Password: ' word </dev/tty && printf '%s\nadopted\n' "$word") >/dev/null
  printf '\nUnder ADOPTCTX(YES) as %s, the exit saw %s\n' "$MQSAMP_USER_ID" "$(grep '^user' "$work/notes" | tail -n 1)"
  unset MQSAMP_USER_ID
fi

export MQSEAL_POLICY=$work/policy.toml
mqseal init "$work" --queue SEALED --reader '*' >/dev/null
restart "$(mqseal setup ibmmq | sed -n '/^ApiExitLocal:/,/Data=/p')"
sleep 3
# shellcheck disable=SC2317 # These are called through held.
{
  round_trip() { echo "$3" | "$1" SEALED "$manager" && "$2" SEALED "$manager" | grep -q "<$3>"; }
  on_disk() { grep -rqa "$1" "$data/qmgrs/$manager" "$data/log/$manager"; }
  off_disk() { ! on_disk "$1"; }
}
printf '\nWith mqseal:\n'
held "a message makes the round trip in bindings mode" round_trip amqsput amqsget SECRET-1
held "and through a client channel" round_trip amqsputc amqsgetc SECRET-2
echo CONTROL-3 | amqsput PLAIN "$manager" >/dev/null
held "the search of the disk finds an unprotected message" on_disk CONTROL-3
held "it finds no protected one" off_disk SECRET-
held "mqseal audit scan passes" mqseal audit scan "$data/log/$manager" --find SECRET-
printf '\nNot checked: a get by token under XA, which needs a transaction manager.\n'
exit $failures
