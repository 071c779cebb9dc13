#!/usr/bin/env bash
# NOT YET RUN AGAINST IBM MQ. It has only been run on mqseal's sandbox.
#
# Makes a scratch queue manager, asks it what IBM's documentation leaves open, tries mqseal on it,
# and deletes it. It ends with a report, which it also saves in the current folder and which holds
# no host name, user name, password or message. The status is 0 only if that ends with PASS.
#
# Run it from where `make install` put it, as a member of mqm, on Linux x86-64 with IBM MQ's
# server, client and samples, and a C compiler.
#
#   MQ_INSTALLATION_PATH, MQ_DATA_PATH  Where MQ is, if not in /opt/mqm and /var/mqm.
#   MQSEAL_CHECK_PORT     The listener's port on 127.0.0.1, if not 14199.
#   MQSEAL_CHECK_SECONDS  How long one command may take, if not 120.
#   MQSAMP_USER_ID        Another member of mqm, to see MQAXC.UserId under ADOPTCTX(YES). You are
#                         asked for that user's password.
set -uo pipefail
here=$(cd "$(dirname "$0")" && pwd)
mq=${MQ_INSTALLATION_PATH:-/opt/mqm}
data=${MQ_DATA_PATH:-/var/mqm}
port=${MQSEAL_CHECK_PORT:-14199}
seconds=${MQSEAL_CHECK_SECONDS:-120}
other_user=${MQSAMP_USER_ID:-}
unset MQSAMP_USER_ID
manager=MQSEALCHECK
ini=$data/qmgrs/$manager/qm.ini
work='' is_made='' modes=()
PATH=$here/../../../bin:$mq/bin:$mq/samp/bin:$PATH
export MQSERVER="CHECK/TCP/127.0.0.1($port)"
# shellcheck source=ffi/ibmmq/report.sh
source "$here/report.sh" || exit 2

limited() { timeout --kill-after=5 "$seconds" "$@" 8>&- 9>&-; }

# step NAME COMMAND...: what a failed one printed goes to the terminal, never to the report.
step() {
  limited "${@:2}" >"$work/output" 2>&1 && return
  local status=$?
  if ((status == 124)); then note_failure "$1 (timeout)"; else note_failure "$1 (status $status)"; fi
  { echo "$1 failed:" && tail -n 20 "$work/output"; } >&2
  return 1
}

# ask PROGRAM QUESTION ARGUMENT...: prints its answer.
ask() {
  local answer
  limited "$work/$1" "$manager" "${@:2}" >"$work/answer"
  case $? in
    0) answer=$(tail -n 1 "$work/answer") ;;
    124 | 137 | 142) answer=timeout ;;
    *) answer=crashed ;;
  esac
  [[ $answer =~ ^[A-Za-z2/\ ]{1,8}(\ [0-9]{4})?$ ]] || answer=error
  echo "$answer"
}

whether() { if "$@" >/dev/null; then echo yes; else echo no; fi; }

build() {
  local mode library program cc=(cc -std=c11 -pthread)
  for mode in bindings client; do
    if [ $mode = bindings ]; then library=mqm_r; else library=mqic_r; fi
    for program in probe trial; do
      step "building for $mode" "${cc[@]}" -o "$work/$program-$mode" "$here/$program.c" \
        -L"$mq/lib64" -Wl,-rpath,"$mq/lib64" -l$library || continue 2
    done
    modes+=("$mode")
  done
  step "building the probe's exit" "${cc[@]}" -shared -fPIC -o "$work/exit" "$here/probe-exit.c" &&
    cp "$work/exit" "$work/exit_r"
}

define_objects() {
  step runmqsc runmqsc "$manager" <<EOF
DEFINE QLOCAL(PROBE)
DEFINE QLOCAL(PLAIN) DEFPSIST(YES)
DEFINE QLOCAL(SEALED) DEFPSIST(YES)
DEFINE QLOCAL(BOUNDED)
DEFINE QLOCAL(UNSEALED)
DEFINE QLOCAL(FORBIDDEN)
DEFINE QLOCAL(MQSEAL.QUARANTINE)
DEFINE CHANNEL(CHECK) CHLTYPE(SVRCONN)
SET CHLAUTH(CHECK) TYPE(BLOCKUSER) USERLIST('nobody')
ALTER AUTHINFO(SYSTEM.DEFAULT.AUTHINFO.IDPWOS) AUTHTYPE(IDPWOS) CHCKCLNT(OPTIONAL) ADOPTCTX(YES)
DEFINE LISTENER(CHECK) TRPTYPE(TCP) IPADDR('127.0.0.1') PORT($port) CONTROL(QMGR)
EOF
}

stop() { limited endmqm -i "$manager" >/dev/null 2>&1; }

# restart WITH STANZA: the queue manager with this exit alone, and its listener up if it can be.
restart() {
  local tries
  stop
  step "sharing files with mqm" find "$work" -user "$(id -u)" \
    -exec chgrp mqm {} + -exec chmod g+rX {} + || return
  printf '%s\n' "$2" >"$work/stanza"
  cat "$work/qm.ini" "$work/stanza" >"$ini" || { note_failure "writing qm.ini" && return 1; }
  step "strmqm with $1" strmqm "$manager" || return
  for ((tries = 0; tries < 20; tries++)); do
    [[ -x $work/trial-client && $(ask trial-client connects - -) =~ 2059|2538 ]] || break
    sleep 1
  done
}

adopt() {
  MQSAMP_USER_ID=$other_user step "amqsputc with a password" amqsputc PROBE "$manager" \
    < <(printf '%s\nadopted\n' "$password") || return
  grep -q '^user ' "$work/notes" || { record client adopted 'no exit' && return; }
  record client adopted "$(whether grep -Fx -e "user ${other_user:0:12}" \
    -e "$(printf 'user %-12.12s' "$other_user")" "$work/notes")"
  record client user-changes "$(whether grep -x 'user-changed 1' "$work/notes")"
}

probe() {
  local mode id
  echo "Asking the queue manager..." >&2
  install -m 660 /dev/null "$work/notes"
  restart "the probe" "$(printf 'ApiExitLocal:\n Name=probe\n Sequence=1\n Function=ProbeInit\n Module=%s\n Data=%s' \
    "$work/exit" "$work/notes")" || return
  for mode in "${modes[@]}"; do
    while IFS='|' read -r -u 3 _ id _; do
      record "$mode" "$id" "$(ask "probe-$mode" "$id" "$work/notes")"
    done 3< <(grep '^probe|' "$here/questions.txt")
  done
  echo watch >"$work/notes"
  [ -z "$other_user" ] || adopt
}

# load WITH MORE_OF_THE_POLICY
load() {
  cat >"$work/draft.toml" <<EOF
version = 1
keys = { keyring = "keyring.json", master = { file = "master.key" } }
audit = { dir = "audit" }
[[protect]]
name = "forbidden"
queues = ["FORBIDDEN"]
allow = { get = ["*"], put = [] }
[[protect]]
name = "unsealed"
queues = ["UNSEALED"]
allow.get = ["*"]
seal = false
[[protect]]
name = "sealed"
queues = ["SEALED", "BOUNDED"]
topics = ["SEALED"]
allow.get = ["*"]
$2
EOF
  step "mqseal policy apply" mqseal policy apply "$work/draft.toml" &&
    step "mqseal setup" mqseal setup ibmmq &&
    restart "$1" "$(sed -n '/^ApiExitLocal:/,/Data=/p' "$work/output")"
}

# try MODE ID QUESTION DESTINATION TEXT [QUESTION_FOR_THE_CONTROL]
try() {
  record "$1" "$2" "$(ask "trial-$1" "$3" "$4" "$5")/$(ask "trial-$1" "${6:-$3}" PLAIN "CONTROL-$1")"
}

# round_trip MODE QUEUE TEXT
round_trip() {
  local suffix='' reason
  [ "$1" = bindings ] || suffix=c
  if limited "amqsput$suffix" "$2" "$manager" <<<"$3" >"$work/output" 2>&1 &&
    limited "amqsget$suffix" "$2" "$manager" >>"$work/output" 2>&1 &&
    grep -q "<$3>" "$work/output"; then
    echo yes
  else
    reason=$(grep -oP -m 1 'reason code \K[0-9]{4}\b' "$work/output")
    echo "no${reason:+ $reason}"
  fi
}

# ends_with STATUS COMMAND...
ends_with() {
  limited "${@:2}" >/dev/null
  case $? in "$1") echo yes ;; 0 | 1) echo no ;; *) echo "status $?" ;; esac
}

# The searches mean nothing unless both messages were stored.
search_disk() {
  local search=(grep -rqaF -D skip) scan=(mqseal audit scan "$data/log/$manager" --find)
  local folders=("$data/qmgrs/$manager" "$data/log/$manager") covered control='not run'
  try "$1" disk stores SEALED "SECRET-$1"
  [ "$(answer_to "$1" disk)" = yes/yes ] || return
  record "$1" disk "$(ends_with 1 "${search[@]}" "SECRET-$1" "${folders[@]}")/$(
    ends_with 0 "${search[@]}" "CONTROL-$1" "${folders[@]}")"
  covered=$(ends_with 0 "${scan[@]}" "SECRET-$1")
  [ "$covered" != yes ] || control=$(ends_with 1 "${scan[@]}" "CONTROL-$1")
  record "$1" scan "$covered/$control"
}

trial() {
  local mode id loaded=()
  echo "Trying mqseal..." >&2
  export MQSEAL_POLICY=$work/policy.toml
  step "mqseal init" mqseal init "$work" && load mqseal '' || return
  for mode in "${modes[@]}"; do
    try "$mode" loaded refused FORBIDDEN "REFUSED-$mode" stores
    # Most of the others would pass with no exit at all.
    [ "$(answer_to "$mode" loaded)" = yes/yes ] || continue
    loaded+=("$mode")
    record "$mode" samples \
      "$(round_trip "$mode" SEALED "SECRET-$mode")/$(round_trip "$mode" PLAIN "CONTROL-$mode")"
    for id in if-persistent consumer consumer-fitted selector consumer-selector marks \
      subscription-get subscription-browse no-descriptor; do
      try "$mode" "$id" "$id" SEALED "SECRET-$mode"
    done
    search_disk "$mode"
  done
  # This leaves plaintext on a covered queue, which the scan would report.
  for mode in "${loaded[@]}"; do
    try "$mode" not-sealing if-persistent UNSEALED "UNSEALED-$mode"
  done
  # A boundary changes how its reader gets from every covered queue, so it comes last.
  if load "a boundary" $'[[protect.boundary]]\nwho = ["*"]\nselector = "n > 1"'; then
    for mode in "${loaded[@]}"; do
      try "$mode" boundary boundary BOUNDED "SECRET-$mode" no-boundary
    done
  fi
}

versions() {
  local mq_version own system
  mq_version=$(limited dspmqver -b -f 2 2>/dev/null | grep -oE -m 1 '[0-9]+(\.[0-9]+){3}')
  own=$(limited mqseal --version 2>/dev/null)
  system=$(sed -n 's/^PRETTY_NAME=//p' /etc/os-release 2>/dev/null | tr -d '"')
  echo "IBM MQ ${mq_version:-unknown}; ${system:-$(uname -s)}, $(uname -m); ${own:-mqseal unknown}"
}

finish() {
  local text status file
  trap '' INT TERM HUP
  exec >&8 2>&9
  if [ -n "$is_made" ]; then
    stop
    step "dltmqm $manager" dltmqm "$manager"
  fi
  [ -z "$work" ] || rm -rf "$work"
  text=$(report "$here/questions.txt" "$(versions)")
  status=$?
  if file=$(mktemp "$PWD/mqseal-check-XXXXXX.txt" 2>/dev/null || mktemp -t mqseal-check-XXXXXX.txt) &&
    echo "$text" >"$file"; then
    printf 'This report is saved in %s\n\n' "$file"
  fi
  echo "$text"
  exit "$status"
}

main() {
  record bindings adopted n/a
  if [ -z "$other_user" ]; then
    record client adopted 'not set'
  elif ! read -rs -t "$seconds" -p "Password of $other_user: " password; then
    note_failure "reading the password"
    other_user=
  fi
  exec </dev/null
  if ! command -v crtmqm >/dev/null; then
    echo "IBM MQ is not in $mq: set MQ_INSTALLATION_PATH." >&2
    note_failure "finding IBM MQ"
    return
  fi
  # MQ cuts Data= at 32 characters, so the folder's name is short.
  work=$(mktemp -d /tmp/mqs.XXXXXX) || { note_failure "making a folder in /tmp" && return; }
  # This fails if there is such a queue manager already, which is then left alone.
  step "crtmqm $manager" crtmqm "$manager" || return
  is_made=yes
  step "reading qm.ini" cp "$ini" "$work/qm.ini" && step strmqm strmqm "$manager" || return
  define_objects
  build && probe
  trial
}

# A signal may come while the output of a step is redirected.
exec 8>&1 9>&2
trap finish EXIT
trap 'note_failure interrupted; exit' INT TERM HUP
main
