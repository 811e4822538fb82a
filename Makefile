# make          the command, the libraries and the Lua module, in build/
# make run      runs an example, or SCRIPT=path/to/script.lua ARGS=...
# make test     every test; SPECS=... names the spec files to run instead
# make install  to PREFIX (/usr/local) under DESTDIR; also `make uninstall` and `make dist`
# make lint     the linters and format checks; `make format` rewrites the files
#
# IO=0 leaves out libuv, and SANITIZE=address,undefined adds sanitizers. BUILD=build/asan keeps such
# a build apart. The flags for Lua and libuv come from pkg-config, unless you set them.

BUILD ?= build
CFLAGS ?= -O2 -g
PKG_CONFIG ?= pkg-config
OBJCOPY ?= objcopy
LUA ?= lua5.4
SCRIPT ?= scripts/examples/every_queue.lua

VERSION := $(shell sed -n 's/.*LH_VERSION "\(.*\)"/\1/p' host/include/loophost.h)
# Until 1.0, a minor version may change the ABI.
SONAME := libloophost.so.$(basename $(VERSION))

# ---- Lua and libuv ----

pkg = $(shell $(PKG_CONFIG) $(1) 2>/dev/null)
# The path of the first of the archives $(2) that the package $(1) has.
archive = $(firstword $(wildcard $(addprefix $(call pkg,--variable=libdir $(1))/,$(2))))

LUA_PKG := $(firstword $(foreach name,lua5.4 lua-5.4 lua54 lua,\
	$(if $(filter 5.4%,$(call pkg,--modversion $(name))),$(name))))
LUA_CFLAGS := $(call pkg,--cflags $(LUA_PKG))
LUA_LIBS := $(call pkg,--libs $(LUA_PKG))
LUA_ARCHIVE := $(call archive,$(LUA_PKG),$(patsubst -l%,lib%.a,$(filter -llua%,$(LUA_LIBS))))
UV_CFLAGS := $(call pkg,--cflags libuv)
UV_LIBS := $(call pkg,--libs libuv)
UV_ARCHIVE := $(call archive,libuv,libuv.a libuv_a.a)
IO ?= $(if $(and $(UV_LIBS),$(wildcard host/io/*.c)),1,0)
WITH_IO := $(filter 1,$(IO))

# ---- Flags ----

SANITIZE_FLAGS := $(if $(SANITIZE),-fsanitize=$(SANITIZE) -fno-sanitize-recover=all \
	-fno-omit-frame-pointer -DSANITIZED -DLH_ASSERTIONS)
SOURCE_FLAGS = -std=c11 -Wall -Wextra -Wpedantic $(if $(WERROR),-Werror) -D_GNU_SOURCE \
	-Ihost -Ihost/include $(LUA_CFLAGS) $(if $(WITH_IO),-DWITH_IO $(UV_CFLAGS)) $(CPPFLAGS)
COMPILE = $(CC) $(SOURCE_FLAGS) -pthread -fPIC -fvisibility=hidden -fno-semantic-interposition \
	-fno-plt $(SANITIZE_FLAGS) $(CFLAGS) -fno-lto
LINK = $(CC) -pthread $(SANITIZE_FLAGS) $(CFLAGS) $(LDFLAGS)

IO_LIBS = $(if $(WITH_IO),$(UV_LIBS))
# What a program needs after $(LIBRARY).
PROGRAM_LIBS = $(LUA_LIBS) $(IO_LIBS) -lm
# The command holds all of Lua and exports it, since C modules look for it there.
WHOLE_LUA = -Wl,--whole-archive $(LUA_ARCHIVE) -Wl,--no-whole-archive
COMMAND_LIBS = -Wl,-E,--as-needed,--wrap=lua_resume \
	$(if $(LUA_ARCHIVE),$(WHOLE_LUA),$(LUA_LIBS)) \
	$(if $(WITH_IO),$(if $(UV_ARCHIVE),$(PRIVATE_UV),$(UV_LIBS))) -lm -ldl
# A C module that brings its own libuv, as luv does, must not get parts of ours.
PRIVATE_UV = $(UV_ARCHIVE) -Wl,--exclude-libs,$(notdir $(UV_ARCHIVE)) -lrt

# ---- Building ----

objects = $(patsubst %.c,$(BUILD)/obj/%.o,$(wildcard $(1)))
LOOP_OBJECTS := $(call objects,host/core/*.c host/bind/*/*.c host/kit/*.c \
	$(filter-out $(wildcard host/port/*/io_*.c host/port/*/cli_*.c),$(wildcard host/port/posix/*.c))) $(BUILD)/obj/embedded.o
IO_OBJECTS := $(call objects,host/io/*.c host/io/*/*.c host/port/posix/io_*.c)
CLI_OBJECTS := $(call objects,host/cli/*.c host/port/posix/cli_*.c)
IO_MEMBER := $(if $(WITH_IO),$(BUILD)/obj/io.o)
MEMBERS := $(BUILD)/obj/loop.o $(IO_MEMBER)

COMMAND := $(BUILD)/loophost
LIBRARY := $(BUILD)/libloophost.a
SHARED_LIBRARY := $(BUILD)/$(SONAME)
MODULE := $(BUILD)/loophost.so

.PHONY: all clean requirements FORCE
.DELETE_ON_ERROR:
MAKEFLAGS += --no-print-directory

all: $(COMMAND) $(LIBRARY) $(SHARED_LIBRARY) $(MODULE)
	@$(if $(UV_LIBS)$(filter-out file,$(origin IO)),:,\
		echo "Built without I/O, since libuv is missing (Debian: libuv1-dev).")

clean:
	rm -rf $(BUILD)

requirements:
	@scripts/packages.sh check build

# Rewrites the target only when the text has changed, so that what depends on it is remade then.
record = @mkdir -p $(@D); echo '$(1)' | cmp -s - $@ || echo '$(1)' > $@

$(BUILD)/obj/flags: requirements
	$(call record,$(COMPILE) $(LINK) $(COMMAND_LIBS))

LUA_SOURCES := $(wildcard lua/loophost/*.lua lua/loophost/*/*.lua)
$(BUILD)/obj/files: FORCE
	$(call record,$(LOOP_OBJECTS) $(IO_OBJECTS) $(CLI_OBJECTS) $(LUA_SOURCES))

$(BUILD)/obj/%.o: %.c $(BUILD)/obj/flags
	@mkdir -p $(@D)
	@echo "CC $<"
	@$(COMPILE) -MMD -MP -c $< -o $@

$(BUILD)/embedded.c: scripts/embed.lua $(LUA_SOURCES) $(BUILD)/obj/files | requirements
	@$(LUA) scripts/embed.lua lua > $@

$(BUILD)/obj/embedded.o: $(BUILD)/embedded.c $(BUILD)/obj/flags
	@$(COMPILE) -MMD -MP -c $< -o $@

# Link-time optimization gains nothing here, and would not survive this step.
# The archive has two members, each with only its public names left global. So no internal name
# can clash with a program's, and a program that never calls lh_open_io needs no libuv.
$(BUILD)/obj/loop.o: $(LOOP_OBJECTS)
$(BUILD)/obj/io.o: $(IO_OBJECTS)
$(MEMBERS): $(BUILD)/obj/files
	@$(CC) -r -nostdlib $(filter %.o,$^) -o $@
	@$(OBJCOPY) --localize-hidden $@

$(LIBRARY): $(MEMBERS)
	@rm -f $@
	@$(AR) rcs $@ $^

# The shared library and the module take Lua from the program that loads them, as two copies of it
# must never share a state.
$(SHARED_LIBRARY): $(MEMBERS)
	@$(LINK) -shared -Wl,-soname,$(SONAME) $^ $(IO_LIBS) -lm -o $@

$(MODULE): $(MEMBERS)
	@$(LINK) -shared -Wl,-Bsymbolic $^ $(IO_LIBS) -lm -o $@

# The command wraps lua_resume to follow the script's own coroutines. The loop's go past that.
$(BUILD)/obj/unwrapped.a: $(LIBRARY)
	@$(OBJCOPY) --redefine-sym lua_resume=__real_lua_resume $< $@

$(COMMAND): $(CLI_OBJECTS) $(BUILD)/obj/unwrapped.a
	@echo "LINK $@"
	@$(LINK) $^ $(COMMAND_LIBS) -o $@

# A C test sees the loop's internal names too.
$(BUILD)/spec/c/%: $(BUILD)/obj/spec/c/%.o $(LOOP_OBJECTS) $(IO_MEMBER)
	@mkdir -p $(@D)
	@$(LINK) $^ $(PROGRAM_LIBS) -o $@

.PRECIOUS: $(BUILD)/obj/%.o
-include $(wildcard $(BUILD)/obj/*.d $(BUILD)/obj/*/*/*.d $(BUILD)/obj/*/*/*/*.d)

# ---- Running and testing ----

C_TESTS := $(patsubst %.c,$(BUILD)/%,$(wildcard spec/c/*_test.c))
ALL_SPECS := $(filter-out $(if $(WITH_IO),,spec/io/%),$(sort $(wildcard spec/*/*_spec.lua)))

# A module built with AddressSanitizer loads only where that runtime came first.
PRELOAD = $(if $(findstring address,$(SANITIZE)),\
	env LD_PRELOAD=$(shell $(CC) -print-file-name=libasan.so))
TEST_ENV = LOOPHOST_BUILD='$(abspath $(BUILD))' LOOPHOST_LUA='$(PRELOAD) $(LUA)'

.PHONY: run test test-c run-script test-programs run-tests

# These two start make again, which then finds what was installed.
run:
	@scripts/packages.sh install build $(if $(filter file,$(origin IO)),io)
	@$(MAKE) run-script

test:
	@scripts/packages.sh install build $(if $(filter file,$(origin IO)),io) test
	@$(MAKE) run-tests

run-script: $(COMMAND)
	$(COMMAND) "$(SCRIPT)" $(ARGS)

# What the tests need. The files in scripts/make add to it.
test-programs: all

run-tests: test-programs $(if $(SPECS),,$(C_TESTS))
	@$(TEST_ENV) scripts/total.sh $(if $(SPECS),,$(C_TESTS)) \
		"$(COMMAND) spec/run.lua $(or $(SPECS),$(ALL_SPECS))"

test-c: $(C_TESTS)
	@$(TEST_ENV) scripts/total.sh $^

export CC PKG_CONFIG LUA LUA_CFLAGS UV_LIBS

-include $(sort $(wildcard scripts/make/*.mk))
