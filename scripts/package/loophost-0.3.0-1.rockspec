-- From the project's root: luarocks --lua-version=5.4 make scripts/package/loophost-*.rockspec
rockspec_format = "3.0"
package = "loophost"
version = "0.3.0-1"
source = { url = "file://build/loophost-0.3.0.tar.gz" } -- what `make dist` writes
description = {
  summary = "JavaScript's event loop for Lua",
  detailed = [[
    Timers, promises and async/await, in the exact order of Node, Node 10 or a browser.
    Where pkg-config finds libuv, it also has files, sockets, child processes and workers.
  ]],
}
supported_platforms = { "linux", "macosx" }
dependencies = { "lua >= 5.4, < 5.6" }
build = {
  type = "make",
  build_target = "module",
  install_target = "install-module",
  variables = {
    BUILD = "build/rock",
    CFLAGS = "$(CFLAGS)",
    LUA = "$(LUA)",
    LUA_CFLAGS = "-I$(LUA_INCDIR)",
    MODULEDIR = "$(LIBDIR)",
  },
}
