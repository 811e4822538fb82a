# What check.sh and check_embedding.sh share. Each works in a scratch folder, outside the checkout.
root=$(cd "$(dirname "$0")/../.." && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
export CFLAGS=-O0 # only for a quick build

fail() {
    echo "FAILED: $*" >&2
    exit 1
}
quietly() { "$@" >"$work/log" 2>&1 || { cat "$work/log"; fail "$*"; }; }
prints() {
    want=$1
    shift
    output=$("$@") || fail "$* ended with status $?"
    [ "$output" = "$want" ] || fail "$* printed '$output'"
}
runs_script() { prints "tick timer" "$@" "$work/script.lua"; }
runs_io_script() { prints "directory" "$@" "$work/io_script.lua"; }

cat >script.lua <<'LUA'
local loophost = require("loophost")
loophost.run(function()
  loophost.nextTick(io.write, "tick ")
  loophost.await(loophost.Promise.delay(1))
  print("timer")
end)
LUA
echo 'print(await(require("loophost.fs").stat(".")).type)' >io_script.lua

cat >program.c <<'C'
#include <loophost.h>

// The library has functions of these names, and must keep them to itself.
int drive = 1, system_time = 2;

int main(int argc, char **argv) {
    lua_State *L = lh_new_state();
    luaL_openlibs(L);
    lh_loop *loop = lh_attach(L, NULL);
#ifdef USES_IO
    if (!lh_open_io(loop)) return 1;
#endif
    bool ok = loop && luaL_loadfile(L, argv[argc - 1]) == LUA_OK && lh_main(loop, L, 0) &&
              lh_run(loop) == LH_IDLE;
    lua_close(L);
    return !ok;
}
C
