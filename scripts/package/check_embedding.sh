#!/bin/sh
# Usage: check_embedding.sh LUA_SOURCE_FOLDER
# Tries each way in which an engine takes the library: as one file, from C++, and through CMake.
# shellcheck disable=SC2046,SC2086
set -eu
lua_source=$1
. "$(dirname "$0")/checks.sh"

lua_flags=$(pkg-config --cflags lua5.4)
strict='-Wall -Wextra -pedantic-errors -Werror'

quietly make -C "$root" amalgamation BUILD="$work"
one_file=amalgamation/loophost.c
quietly cc $lua_flags -c $one_file -o one.o
prints "" sh -c "nm -g --defined-only one.o | grep -v ' lh_[a-z]\| luaopen_loophost$' || true"
for compiler in gcc clang musl-gcc x86_64-w64-mingw32-gcc; do
    quietly $compiler -std=c11 $strict -I"$lua_source" -fsyntax-only $one_file
done
for lua in lua5.4 lua5.4-c++; do
    quietly cc program.c one.o -Iamalgamation $(pkg-config --cflags --libs $lua) -lm -o one
    runs_script ./one
    for test in ordering calls cplusplus; do
        quietly cc -D_GNU_SOURCE "$root"/spec/c/${test}_test.c* "$root/host/port/posix/system.c" one.o \
            -Iamalgamation -I"$root/host" $(pkg-config --cflags --libs $lua) -lstdc++ -lm -o one
        (cd "$root" && quietly "$work/one")
    done
done
echo "ok: one file"

is_refused() {
    rm -rf other && cp -R "$lua_source" other && sed -i "$2" other/lua.h other/luaconf.h
    ! cc -Iother -fsyntax-only $one_file 2>log || fail "a Lua with $2 was taken"
    grep -q "$1" log || fail "a Lua with $2 was refused without the words '$1'"
}
is_refused 'needs Lua 5.4.4' 's/\(define LUA_VERSION_RELEASE_NUM\).*/\1 50403/'
is_refused 'not LUA_32BITS' 's/\(define LUA_32BITS\).*/\1 1/'
echo "ok: a Lua that will not do is refused"

{
    echo '#include <loophost.h>'
    echo 'void log_error(void *user, const lh_error *error);'
    echo 'void play(lua_State *L, bool playing, double frame_ms) {'
    sed -n '/^#ifndef/q; s,^//     ,,p' "$root/host/include/loophost.h"
    echo '}'
} >snippet.c
grep -q lh_attach snippet.c || fail "the header begins with no example"
for source in snippet.c "$root"/host/examples/*.c "$root"/host/examples/game/*.c; do
    for compiler in 'gcc -std=gnu11' 'g++ -std=c++17 -x c++' 'clang++ -std=c++17 -x c++'; do
        quietly $compiler $strict -Iamalgamation $lua_flags $(pkg-config --cflags sdl2) \
            -fsyntax-only "$source"
    done
done
quietly g++ -std=c++17 -x c++ program.c -x none one.o -Iamalgamation $lua_flags -llua5.4 -o one
runs_script ./one
echo "ok: C++"

# Builds the folder $1, an engine whose CMakeLists.txt has the lines on standard input.
build_engine() {
    engine=$1
    shift
    mkdir "$engine"
    {
        echo 'cmake_minimum_required(VERSION 3.21)'
        echo 'project(engine C)'
        cat
        echo "add_executable(engine $work/program.c)"
        echo 'target_link_libraries(engine loophost::loophost)'
    } >"$engine/CMakeLists.txt"
    quietly cmake -S "$engine" -B "$engine/out" "$@"
    quietly cmake --build "$engine/out"
    runs_script "$engine/out/engine"
    ! ldd "$engine/out/engine" | grep -q libuv || fail "$engine loads libuv"
    echo "ok: $engine"
}

build_engine add_subdirectory <<CMAKE
file(GLOB sources $lua_source/l*.c)
list(FILTER sources EXCLUDE REGEX "/luac?\\\\.c$")
add_library(scripting STATIC \${sources})
target_compile_definitions(scripting PRIVATE LUA_USE_POSIX)
target_include_directories(scripting PUBLIC $lua_source)
set(LOOPHOST_LUA_TARGET scripting)
add_subdirectory($root/host loophost)
CMAKE
! ldd add_subdirectory/out/engine | grep -q liblua || fail "the engine's own Lua was not taken"

build_engine FetchContent <<CMAKE
include(FetchContent)
FetchContent_Declare(loophost GIT_REPOSITORY file://$root GIT_TAG $(git -C "$root" rev-parse HEAD)
  SOURCE_SUBDIR host)
FetchContent_MakeAvailable(loophost)
CMAKE

quietly cmake -S "$root/host" -B alone -DCMAKE_BUILD_TYPE=Debug
quietly cmake --build alone
quietly cmake --install alone --prefix staged
mv staged moved
runs_io_script moved/bin/loophost
prints "[1]" moved/bin/loophost -e 'print(require("cjson").encode({ 1 }))'
quietly moved/bin/loophost --trace=page.html script.lua
prints "" sh -c "nm -g --defined-only moved/lib/*.a | grep ' [A-Z] ' | grep -v ' lh_\| luaopen_' || true"
build_engine find_package -DCMAKE_PREFIX_PATH="$work/moved" <<CMAKE
find_package(loophost REQUIRED COMPONENTS io)
add_executable(tool $work/program.c)
target_compile_definitions(tool PRIVATE USES_IO)
target_link_libraries(tool loophost::io)
CMAKE
runs_io_script find_package/out/tool
