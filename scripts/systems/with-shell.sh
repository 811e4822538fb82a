#!/bin/sh
# Usage: with-shell.sh COMMAND...
# A program under Wine or in WebAssembly cannot talk to a child that is a program of this machine.
# So this runs the command beside a sh that does what it is told through two FIFOs, in the folder
# $LOOPHOST_SHELL. spec/support/popen.lua is the other end.
set -eu

LOOPHOST_SHELL=$(mktemp -d)
export LOOPHOST_SHELL
trap 'echo exit 1<>"$LOOPHOST_SHELL/requests"; rm -rf "$LOOPHOST_SHELL"' EXIT
trap 'exit 130' INT TERM
mkfifo "$LOOPHOST_SHELL/requests" "$LOOPHOST_SHELL/replies"

# Not a job of this script, whose children would all ignore SIGINT.
setsid -f sh <>"$LOOPHOST_SHELL/requests" 1<>"$LOOPHOST_SHELL/replies" 2>/dev/null
"$@"
