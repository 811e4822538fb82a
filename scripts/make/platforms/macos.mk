# macOS. The command uses Lua's own dylib, where C modules find it.

PORT := posix
MODULE_SUFFIX := .so
shared_name = lib$(1).$(ABI).dylib

CODE_FLAGS := -fvisibility=hidden
MODULE_FLAGS := -shared -undefined dynamic_lookup
SHARED_FLAGS = $(MODULE_FLAGS) -Wl,-install_name,$(LIBDIR)/$(@F)
COMMAND_LIBS = $(PROGRAM_LIBS)

LINK_NAME := libloophost.dylib
write_link_name = ln -sf $(notdir $(SHARED_LOOP)) "$(1)/$(LINK_NAME)"
# The linker leaves out the I/O, and with it libuv, unless the program calls lh_open_io.
MORE_PC_LIBS = $(if $(SHARED_IO),-lloophost-io.$(ABI) -Wl$(comma)-dead_strip_dylibs)
comma := ,

TAR_FLAGS := --uid 0 --gid 0

SKIPPED_C_TESTS := $(shell grep -l __wrap_ spec/c/*_test.c)
C_SKIP_REASON := it needs a linker that can wrap malloc
