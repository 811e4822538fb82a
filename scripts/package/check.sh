#!/bin/sh
# Tries the project as its users get it. Outside the checkout, from the `make dist` tarball and from
# a git clone of HEAD, the command, a C program built with pkg-config, and the rock each run a
# script. Then the library and the smallest example build with no libuv.
set -eu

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
runs_script() {
    output=$("$@" "$work/script.lua") || fail "$* ended with status $?"
    [ "$output" = "tick timer" ] || fail "$* printed '$output'"
}

cat >script.lua <<'LUA'
local loophost = require("loophost")
loophost.run(function()
  loophost.nextTick(io.write, "tick ")
  loophost.await(loophost.Promise.delay(1))
  print("timer")
end)
LUA
cat >program.c <<'C'
#include <lauxlib.h>
#include <loophost.h>
#include <lualib.h>

int main(int argc, char **argv) {
    lua_State *L = luaL_newstate();
    luaL_openlibs(L);
    lh_loop *loop = lh_attach(L, NULL);
    bool ok = loop && luaL_loadfile(L, argv[argc - 1]) == LUA_OK && lh_main(loop, L, 0) &&
              lh_run(loop) == LH_IDLE;
    lua_close(L);
    return !ok;
}
C

# shellcheck disable=SC2046
try_source() {
    source=$work/$1
    prefix=$work/installed-$1
    quietly make -C "$source" install PREFIX="$prefix"
    (cd "$source" && quietly luarocks --lua-version=5.4 --tree="$work/rocks-$1" make \
        scripts/package/loophost-*.rockspec CFLAGS="$CFLAGS")
    mv "$source" "$source.away"

    runs_script "$prefix/bin/loophost"
    runs_script env LUA_CPATH_5_4="$prefix/lib/lua/5.4/?.so" lua5.4
    runs_script env LUA_CPATH_5_4="$work/rocks-$1/lib/lua/5.4/?.so" lua5.4
    quietly env LUA_CPATH_5_4="$work/rocks-$1/lib/lua/5.4/?.so" lua5.4 -l loophost.fs -e ''

    export PKG_CONFIG_PATH="$prefix/lib/pkgconfig"
    quietly cc program.c $(pkg-config --cflags --libs loophost) -o shared
    runs_script env LD_LIBRARY_PATH="$prefix/lib" ./shared
    quietly cc program.c $(pkg-config --cflags loophost) "$prefix/lib/libloophost.a" \
        $(pkg-config --libs lua5.4) -lm -o static
    runs_script ./static

    version=$(pkg-config --modversion loophost)
    [ -d "$work/rocks-$1/lib/luarocks/rocks-5.4/loophost/$version-1" ] ||
        fail "the rock's version is not $version"
    [ -n "$(ls "$prefix/share/loophost/types")" ] || fail "no LuaLS definitions"
    grep -q '^.SH OPTIONS' "$prefix/share/man/man1/loophost.1" || fail "no man page"

    mv "$source.away" "$source"
    quietly make -C "$source" uninstall PREFIX="$prefix"
    [ -z "$(find "$prefix" ! -type d)" ] || fail "uninstall left files behind"
    echo "ok: $1"
}

quietly make -C "$root" dist BUILD="$work/dist"
mkdir tarball
tar -xzf dist/loophost-*.tar.gz -C tarball --strip-components=1
try_source tarball

quietly git clone "file://$root" clone
try_source clone

# pkg-config now knows Lua alone, and including uv.h is an error.
mkdir no-libuv
cp "$(pkg-config --variable=pcfiledir lua5.4)/lua5.4.pc" no-libuv
echo '#error libuv is not here' >no-libuv/uv.h
export PKG_CONFIG_PATH='' PKG_CONFIG_LIBDIR="$work/no-libuv" CPATH="$work/no-libuv"
quietly make -C tarball install DESTDIR="$work/staged" PREFIX=/usr
runs_script staged/usr/bin/loophost
# shellcheck disable=SC2046
quietly cc tarball/host/examples/minimal.c -Istaged/usr/include staged/usr/lib/libloophost.a \
    $(pkg-config --cflags --libs lua5.4) -lm -o minimal
quietly ./minimal
echo "ok: no libuv"
