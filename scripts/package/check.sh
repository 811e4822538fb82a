#!/bin/sh
# Tries the project as its users get it. Outside the checkout, from the `make dist` tarball and from
# a git clone of HEAD, the command, a C program built with pkg-config, and the rock each run a
# script, after the installed tree has been moved. Then the library and the smallest example build with no libuv.
set -eu
. "$(dirname "$0")/checks.sh"

# shellcheck disable=SC2046
try_source() {
    source=$work/$1
    prefix=$work/installed-$1
    quietly make -C "$source" install PREFIX="$prefix.first"
    mv "$prefix.first" "$prefix"
    (cd "$source" && quietly luarocks --lua-version=5.4 --tree="$work/rocks-$1" make \
        scripts/package/loophost-*.rockspec CFLAGS="$CFLAGS")
    mv "$source" "$source.away"

    runs_script "$prefix/bin/loophost"
    runs_script env LUA_CPATH_5_4="$prefix/lib/lua/5.4/?.so" lua5.4
    runs_script env LUA_CPATH_5_4="$work/rocks-$1/lib/lua/5.4/?.so" lua5.4
    quietly env LUA_CPATH_5_4="$work/rocks-$1/lib/lua/5.4/?.so" lua5.4 -l loophost.fs -e ''

    export PKG_CONFIG_PATH="$prefix/lib/pkgconfig"
    quietly cc -Wl,--no-as-needed program.c $(pkg-config --cflags --libs loophost) -o shared
    runs_script env LD_LIBRARY_PATH="$prefix/lib" ./shared
    ! LD_LIBRARY_PATH="$prefix/lib" ldd shared | grep -q libuv || fail "libuv is loaded unasked"
    quietly cc -DUSES_IO program.c $(pkg-config --cflags --libs loophost) -o shared
    runs_io_script env LD_LIBRARY_PATH="$prefix/lib" ./shared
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

# A stand-in for the release build, which takes minutes.
mkdir tarball/build/release
printf '#!/bin/sh\necho release\n' >tarball/build/release/loophost
quietly make -C tarball install PREFIX="$work/best"
prints release best/bin/loophost
touch -t 200001010000 tarball/build/release/loophost
quietly make -C tarball install PREFIX="$work/best"
runs_script best/bin/loophost
echo "ok: the release build is installed, unless it is out of date"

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
