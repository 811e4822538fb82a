# Windows, with MinGW. The command and the module use Lua's DLL, as C modules do.

PORT := windows
EXE := .exe
MODULE_SUFFIX := .dll
WINDRES ?= windres

MODULE_FLAGS := -shared
MODULE_LIBS = $(LUA_LIBS)
COMMAND_LIBS = $(PROGRAM_LIBS)
TEST_LIBS := -l:libwinpthread.a
