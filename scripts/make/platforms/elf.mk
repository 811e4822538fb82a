# Linux, and other systems whose linker is GNU's or like it.

PORT := posix
MODULE_SUFFIX := .so
shared_name = lib$(1).so.$(ABI)

CODE_FLAGS := -pthread -fPIC -fvisibility=hidden -fno-semantic-interposition -fno-plt
LINK_FLAGS := -pthread
SHARED_FLAGS = -shared -Wl,--exclude-libs,ALL,-soname,$(@F)
MODULE_FLAGS := -shared -Wl,--exclude-libs,ALL,-Bsymbolic
DL_LIBS := -ldl

# The command holds all of Lua and exports it, since C modules look for it there.
WHOLE_LUA = -Wl,--whole-archive $(LUA_ARCHIVE) -Wl,--no-whole-archive
# A C module that brings its own libuv, as luv does, must not get parts of ours.
PRIVATE_UV = $(UV_ARCHIVE) -Wl,--exclude-libs,$(notdir $(UV_ARCHIVE)) -lrt
COMMAND_LIBS = -Wl,-E,--as-needed $(if $(LUA_ARCHIVE),$(WHOLE_LUA),$(LUA_LIBS)) \
	$(if $(WITH_IO),$(if $(UV_ARCHIVE),$(PRIVATE_UV),$(UV_LIBS))) -lm -ldl

# Makes $(1)/libloophost.so, which -lloophost finds: a script that gives a program the I/O, and with
# it libuv, only if it calls lh_open_io.
LINK_NAME := libloophost.so
write_link_name = echo '/* GNU ld script */ INPUT($(notdir $(SHARED_LOOP)) \
	$(if $(SHARED_IO),AS_NEEDED($(notdir $(SHARED_IO)))))' > "$(1)/$(LINK_NAME)"

TAR_FLAGS := --owner=0 --group=0
