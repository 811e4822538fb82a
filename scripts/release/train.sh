#!/bin/sh
# Usage: train.sh COMMAND SPEC...
# Runs a command that was built to count its branches: on the specs, which also run every example
# of the manual and of scripts/examples, on the benchmarks, and on plain Lua.
set -eu

command=$1
shift

# Counting upsets the few specs that limit the size of files or of memory. `make test-release`
# judges the specs, on the command that comes of this.
LOOPHOST_COMMAND=$command "$command" spec/run.lua "$@" </dev/null 2>&1 | tail -n 1

for suite in scripts/bench/workloads.lua scripts/bench/programs.lua; do
    sed -nE 's/^function [a-z]+\.([a-z_]+)\(\).*/\1/p' $suite | grep -v '^c_\|^traced_' |
        while read -r name; do "$command" $suite "$name" 200000 </dev/null >/dev/null; done
done
if "$command" -e 'require("loophost.fs")' 2>/dev/null; then
    lines=$(mktemp)
    for name in writes lines awaitedLines bursts stats; do
        "$command" scripts/bench/io/workloads.lua $name 200000 "$lines" </dev/null >/dev/null
    done
    rm "$lines"
fi
"$command" scripts/release/plain_work.lua
