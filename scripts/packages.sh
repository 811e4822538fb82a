#!/bin/sh
# Usage: packages.sh list|check|install GROUP...
# Finds the system packages that the groups (build, io, fetch, test, source) lack. `list` prints
# them, `check` names them and fails, and `install` installs them with apt. The Makefile calls this,
# and exports the variables below.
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

has_header() { echo "#include <$1>" | $CC $UV_CFLAGS -x c -E - >/dev/null 2>&1; }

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
        fetch)
            has_header curl/curl.h || echo libcurl4-openssl-dev
            has_header zlib.h || echo zlib1g-dev
            ;;
        source)
            has dpkg-source || echo dpkg-dev
            ;;
        test)
            has_module luaunit || echo lua-unit
            has_module cjson || echo lua-cjson
            has script || echo bsdutils
            has perl || echo perl-base
            has "${CXX:-c++}" || echo g++
            # The specs of fetch take their servers and certificates from these two.
            case $groups in *fetch*)
                has node || echo nodejs
                has openssl || echo openssl
                ;;
            esac
            ;;
        esac
    done
}

install_with_apt() {
    echo "Installing missing packages: $packages"
    sudo=
    [ "$(id -u)" = 0 ] || sudo=sudo
    # shellcheck disable=SC2086
    $sudo apt-get update -qq && $sudo env DEBIAN_FRONTEND=noninteractive \
        apt-get install -qq -y --no-install-recommends $packages
}

packages=$(missing | xargs)
[ -n "$packages" ] || exit 0
if [ "$action" = list ]; then
    echo "$packages"
    exit
fi
if [ "$action" = install ] && has apt-get && install_with_apt; then exit; fi

echo "Missing, by their Debian names: $packages" >&2
if [ "$(uname)" = Darwin ]; then
    echo "On a Mac: brew install lua luarocks libuv pkgconf" >&2
    echo "and for the tests: luarocks install luaunit; luarocks install lua-cjson" >&2
elif [ "$action" = check ] && has apt-get; then
    echo "Install them with apt-get, or let \`make run\` or \`make test\` do it." >&2
fi
# All else works without fetch.
groups=$(echo "$groups" | sed s/fetch//)
[ -z "$(missing)" ]
