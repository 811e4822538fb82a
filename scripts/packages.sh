#!/bin/sh
# Usage: packages.sh check|install GROUP...
# Finds the system packages that the groups (build, io, test, source) lack. `check` names them and fails;
# `install` installs them with apt. The Makefile calls this, and exports the variables below.
set -eu

action=$1
shift
groups=$*

has() { command -v "$1" >/dev/null; }
has_module() { "$LUA" -e "require '$1'" 2>/dev/null; }
has_lua_headers() {
    # shellcheck disable=SC2086
    $CC $LUA_CFLAGS -E host/examples/minimal.c -Ihost/include >/dev/null 2>&1
}

missing() {
    for group in $groups; do
        case $group in
        build)
            has "${CC%% *}" || echo gcc libc6-dev
            has "$LUA" || echo lua5.4
            has_lua_headers || { has "$PKG_CONFIG" || echo pkg-config; echo liblua5.4-dev; }
            ;;
        io)
            [ -n "$UV_LIBS" ] || echo libuv1-dev
            ;;
        source)
            has dpkg-source || echo dpkg-dev
            ;;
        test)
            has_module luaunit || echo lua-unit
            has_module cjson || echo lua-cjson
            has script || echo bsdutils
            has "${CXX:-c++}" || echo g++
            ;;
        esac
    done
}

packages=$(missing | xargs)
[ -n "$packages" ] || exit 0

if [ "$action" = check ] || ! has apt-get; then
    echo "Missing, by their Debian names: $packages" >&2
    has apt-get && echo "Install them with apt-get, or let \`make run\` or \`make test\` do it." >&2
    exit 1
fi

echo "Installing missing packages: $packages"
sudo=
[ "$(id -u)" = 0 ] || sudo=sudo
$sudo apt-get update -qq
# shellcheck disable=SC2086
$sudo env DEBIAN_FRONTEND=noninteractive apt-get install -qq -y --no-install-recommends $packages
