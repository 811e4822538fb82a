#!/bin/sh
# Usage: total.sh COMMAND...
# Runs test programs, each of which ends with "N passed, N failed", and prints the sum of those
# lines. A program that crashes, hangs or prints no such line counts as a failure.
set -u

log=$(mktemp)
trap 'rm -f "$log" "$log.status"' EXIT
trap 'exit 130' INT TERM
passed=0
failed=0
export PERL_BADLANG=0
# macOS allows only 256 descriptors at first.
[ "$(ulimit -n)" != 256 ] || ulimit -n 1024

for program; do
    echo "== ${program%% spec/*/*}"
    # shellcheck disable=SC2086
    { perl -e 'alarm 900; exec @ARGV' $program </dev/null; echo $? >"$log.status"; } | tee "$log"
    status=$(cat "$log.status")
    counts=$(tail -n 1 "$log" | tr -d '\r' | sed -n 's/^\([0-9]*\) passed, \([0-9]*\) failed$/\1 \2/p')
    good=${counts% *}
    bad=${counts#* }
    if [ -z "$counts" ] || { [ "$status" != 0 ] && [ "$bad" = 0 ]; }; then
        echo "FAILED: ${program%% *} ended with status $status${counts:+ after its tests}"
        bad=1
    fi
    passed=$((passed + ${good:-0}))
    failed=$((failed + bad))
done

echo "== total"
echo "$passed passed, $failed failed"
[ "$failed" = 0 ]
