# make          the command, the libraries and the Lua module, in build/
# make run      runs an example, or SCRIPT=path/to/script.lua ARGS=...
# make test     every test; SPECS=... names the spec files to run instead
# make install  to PREFIX (/usr/local) under DESTDIR; also `make uninstall` and `make dist`
# make lint     the linters and format checks; `make format` rewrites the files
#
# host/port/README.md has the settings, and each file in scripts/make begins with its targets.

BUILD ?= build
CFLAGS ?= -O2 -g
TOOLS ?= $(abspath build/tools)
PKG_CONFIG ?= pkg-config
SCRIPT ?= scripts/examples/every_queue.lua

VERSION := $(shell sed -n 's/.*LH_VERSION "\(.*\)"/\1/p' host/include/loophost.h)
# Until 1.0, a minor version may change the ABI.
ABI := $(basename $(VERSION))

# ---- Lua and libuv ----

pkg = $(shell $(PKG_CONFIG) $(1) 2>/dev/null)
# The path of the first of the archives $(2) that the package $(1) has.
archive = $(firstword $(wildcard $(addprefix $(call pkg,--variable=libdir $(1))/,$(2))))
lua_packages = $(foreach name,lua$(1) lua-$(1) lua$(subst .,,$(1)) lua,\
	$(if $(filter $(1)%,$(call pkg,--modversion $(name))),$(name)))

# 5.4, unless there is only 5.5, as with Homebrew.
LUA_VERSION ?= $(if $(strip $(call lua_packages,5.4)),5.4,$(if $(strip $(call lua_packages,5.5)),5.5,5.4))
LUA_VERSION := $(LUA_VERSION)
LUA ?= $(if $(shell command -v lua$(LUA_VERSION) 2>/dev/null),lua$(LUA_VERSION),$(if \
	$(filter $(LUA_VERSION)%,$(shell lua -v 2>/dev/null)),lua,lua$(LUA_VERSION)))
LUA := $(LUA)
LUA_PKG := $(firstword $(call lua_packages,$(LUA_VERSION)))
LUA_CFLAGS := $(call pkg,--cflags $(LUA_PKG))
LUA_LIBS := $(call pkg,--libs $(LUA_PKG))
LUA_ARCHIVE := $(call archive,$(LUA_PKG),$(patsubst -l%,lib%.a,$(filter -llua%,$(LUA_LIBS))))
UV_CFLAGS := $(call pkg,--cflags libuv) $(call pkg,--cflags libcurl)
UV_LIBS := $(call pkg,--libs libuv)
UV_ARCHIVE := $(call archive,libuv,libuv.a libuv_a.a)
IO ?= $(if $(UV_LIBS),1,0)
WITH_IO := $(filter 1,$(IO))
# The headers of libcurl and zlib that fetch needs, as far as they are missing.
FETCH_LACKS = $(if $(WITH_IO),$(shell CC='$(CC)' UV_CFLAGS='$(UV_CFLAGS)' scripts/packages.sh list fetch))
IO_LIBS = $(if $(WITH_IO),$(UV_LIBS) $(DL_LIBS))

# ---- What differs by system ----

MACHINE := $(shell $(CC) -dumpmachine 2>/dev/null)
PLATFORM := $(firstword $(foreach word,mingw macos emscripten,\
	$(findstring $(word),$(subst darwin,macos,$(MACHINE)))) elf)
include scripts/make/platforms/$(PLATFORM).mk

# ---- Flags ----

ASSERTIONS ?= $(if $(SANITIZE),1)
SANITIZE_FLAGS := $(if $(SANITIZE),-fsanitize=$(SANITIZE) -fno-sanitize-recover=all \
	-fno-omit-frame-pointer -DSANITIZED -DLH_ASSERTIONS)
SOURCE_FLAGS = -std=c11 -Wall -Wextra -Wpedantic $(if $(WERROR),-Werror) -D_GNU_SOURCE \
	-Ihost -Ihost/include $(LUA_CFLAGS) $(if $(WITH_IO),-DWITH_IO $(UV_CFLAGS)) \
	$(if $(filter 1,$(ASSERTIONS)),-DLH_ASSERTIONS) $(CPPFLAGS)
COMPILE = $(CC) $(SOURCE_FLAGS) $(CODE_FLAGS) $(SANITIZE_FLAGS) $(CFLAGS)
LINK = $(CC) $(LINK_FLAGS) $(SANITIZE_FLAGS) $(CFLAGS) $(LDFLAGS)

# What a program needs after $(LIBRARY).
PROGRAM_LIBS = $(LUA_LIBS) $(IO_LIBS) -lm

# ---- Building ----

include host/sources.mk
files = $(sort $(wildcard $(addprefix $(1)/,$(2))))
objects = $(patsubst %,$(BUILD)/obj/%.o,$(basename $(call files,host,$(1))))

STATE_OBJECTS := $(call objects,$(STATE_FILES))
IO_OBJECTS := $(sort $(call objects,$(IO_FILES)) $(STATE_OBJECTS)) $(BUILD)/obj/embedded_io_files.o
CLI_OBJECTS := $(call objects,$(CLI_FILES))
KIT_OBJECTS := $(call objects,$(KIT_FILES)) $(BUILD)/obj/embedded_files.o
LOOP_OBJECTS := $(filter-out $(IO_OBJECTS) $(CLI_OBJECTS),$(call objects,$(LOOP_FILES)))
LIBRARY_OBJECTS := $(LOOP_OBJECTS) $(KIT_OBJECTS) $(if $(WITH_IO),$(IO_OBJECTS))
COMMAND_OBJECTS := $(sort $(CLI_OBJECTS) $(STATE_OBJECTS) $(LIBRARY_OBJECTS))
EMBEDDED_IO := $(call files,lua,$(EMBEDDED_IO_FILES))
EMBEDDED := $(filter-out $(EMBEDDED_IO),$(call files,lua,$(EMBEDDED_FILES)))
PRIVATE_HEADERS := $(call files,host,$(PRIVATE_FILES))

COMMAND := $(BUILD)/loophost$(EXE)
LIBRARY := $(BUILD)/libloophost.a
MODULE := $(if $(MODULE_SUFFIX),$(BUILD)/loophost$(MODULE_SUFFIX))
SHARED_LOOP := $(if $(shared_name),$(BUILD)/$(call shared_name,loophost))
SHARED_IO := $(if $(and $(shared_name),$(WITH_IO)),$(BUILD)/$(call shared_name,loophost-io))

.PHONY: all clean requirements FORCE
.DELETE_ON_ERROR:
MAKEFLAGS += --no-print-directory --no-builtin-rules

all: $(COMMAND) $(LIBRARY) $(SHARED_LOOP) $(SHARED_IO) $(MODULE)
	@$(if $(UV_LIBS)$(filter-out file,$(origin IO)),:,\
		echo "Built without I/O, since libuv is missing (Debian: libuv1-dev).")
	@$(if $(FETCH_LACKS),echo "Built without all that fetch needs (Debian: $(FETCH_LACKS)).",:)

clean:
	rm -rf $(BUILD)

requirements:
	@scripts/packages.sh check build

# Rewrites the target only when the text has changed, so that what depends on it is remade then.
record = @mkdir -p $(@D); echo '$(1)' | cmp -s - $@ || echo '$(1)' > $@

$(BUILD)/obj/flags: requirements
	$(call record,$(COMPILE) $(LINK) $(COMMAND_LIBS) $(FETCH_LACKS))

$(BUILD)/obj/files: FORCE
	$(call record,$(COMMAND_OBJECTS) $(EMBEDDED) $(EMBEDDED_IO))

# Each name that one file of the library lends another gets the prefix lh__, so that none can clash
# with a name of the program that links it. As a system header, this one is no object's
# prerequisite: an object that uses a new name has included the header that declares it.
PRIVATE_NAMES := $(BUILD)/obj/include/private_names.h
$(PRIVATE_NAMES): $(PRIVATE_HEADERS)
	@mkdir -p $(@D)
	@sed -nE -e '/^(static|typedef|ALWAYS_INLINE|LH_API) /d' \
		-e 's/^([A-Za-z_][A-Za-z0-9_ *]*[ *])?([a-z][a-z0-9_]*)\([^*].*/#define \2 lh__\2/p' \
		-e 's/^extern [^(]*[ *]([a-z][a-z0-9_]*)[[;].*/#define \1 lh__\1/p' $^ > $@

define compile
@mkdir -p $(@D)
@echo "CC $<"
@$(COMPILE) $(1) -isystem $(dir $(PRIVATE_NAMES)) -include $(notdir $(PRIVATE_NAMES)) -MMD -MP -c $< -o $@
endef

$(BUILD)/obj/%.o: %.c $(BUILD)/obj/flags | $(PRIVATE_NAMES)
	$(compile)

$(BUILD)/obj/%.o: %.rc
	@mkdir -p $(@D)
	@$(WINDRES) -I$(<D) $< $@

# Each is named for the array that it defines.
$(BUILD)/embedded_files.c: $(EMBEDDED)
$(BUILD)/embedded_io_files.c: $(EMBEDDED_IO)
$(BUILD)/embedded_files.c $(BUILD)/embedded_io_files.c: scripts/embed.lua $(BUILD)/obj/files | requirements
	@$(LUA) scripts/embed.lua $(basename $(@F)) $(filter lua/%,$^) > $@

$(BUILD)/obj/embedded_%.o: $(BUILD)/embedded_%.c $(BUILD)/obj/flags | $(PRIVATE_NAMES)
	$(compile)

$(LIBRARY) $(SHARED_LOOP) $(SHARED_IO) $(MODULE) $(COMMAND): $(BUILD)/obj/files
inputs = $(filter-out $(BUILD)/obj/files,$^)

# A program takes from the archive only what it calls: the kit with lh_open_kit, and the I/O, which
# needs libuv, with lh_open_io. `q` keeps apart two files of one name.
$(LIBRARY): $(LIBRARY_OBJECTS)
	@rm -f $@
	@$(AR) qcs $@ $(inputs)

# The shared libraries and the module take Lua from the program that loads them, as two copies of
# it must never share a state.
$(SHARED_LOOP): $(LOOP_OBJECTS) $(KIT_OBJECTS)
	@$(LINK) $(SHARED_FLAGS) $(inputs) -lm -o $@

$(SHARED_IO): $(IO_OBJECTS) $(filter $(BUILD)/obj/host/port/%,$(LOOP_OBJECTS)) $(SHARED_LOOP)
	@$(LINK) $(SHARED_FLAGS) $(inputs) $(IO_LIBS) -lm -o $@

# The module's luaopen_loophost also puts the kit and the I/O in package.preload.
$(BUILD)/obj/module.o: host/module/open.c $(BUILD)/obj/host/module/open.o
	$(call compile,-DAS_MODULE)

$(MODULE): $(filter-out %/module/open.o,$(LIBRARY_OBJECTS)) $(BUILD)/obj/module.o
	@$(LINK) $(MODULE_FLAGS) $(inputs) $(MODULE_LIBS) $(IO_LIBS) -lm -o $@

# Links a program with the libraries $(1). One that needs a RUNNER, such as Wine, also gets a
# launcher, named as it would be here.
define link
@mkdir -p $(@D)
@$(LINK) $(inputs) $(if $(findstring thread,$(SANITIZE)),spec/c/thread_sanitizer.c) $(1) -o $@
@$(if $(RUNTIME_FILES),ln -sf $(RUNTIME_FILES) $(@D))
@$(if $(RUNNER),printf '#!/bin/sh\nexec env %s %s "%s" "$$@"\n' '$(RUNNER_ENV)' '$(RUNNER)' \
	'$(abspath $@)' > $(basename $@) && chmod +x $(basename $@))
endef

$(COMMAND): $(COMMAND_OBJECTS)
	@echo "LINK $@"
	$(call link,$(COMMAND_LIBS))

# NAME_test also gets the libraries in NAME_test_LIBS.
$(BUILD)/spec/c/%$(EXE): $(BUILD)/obj/spec/c/%.o $(LIBRARY)
	$(call link,$(PROGRAM_LIBS) $(TEST_LIBS) $($*_LIBS))

.PRECIOUS: $(BUILD)/obj/%.o
-include $(wildcard $(addprefix $(BUILD)/obj/,*.d */*/*.d */*/*/*.d))

# ---- Running and testing ----

NEEDS_IO := $(if $(WITH_IO),,spec/io/% spec/c/io_test.c)
C_TESTS := $(patsubst %.c,$(BUILD)/%$(EXE),$(filter-out $(NEEDS_IO) $(SKIPPED_C_TESTS),$(wildcard spec/c/*_test.c)))
ALL_SPECS := $(filter-out $(NEEDS_IO) $(LEFT_OUT),$(sort $(wildcard spec/*/*_spec.lua)))

# A module built with AddressSanitizer loads only where that runtime came first.
STOCK_LUA = $(if $(findstring address,$(SANITIZE)),\
	env LD_PRELOAD=$(shell $(CC) -print-file-name=libasan.so)) $(LUA)
TEST_ENV = LOOPHOST_BUILD='$(abspath $(BUILD))' LOOPHOST_LUA='$(STOCK_LUA)'
TOTAL = $(TEST_ENV) $(if $(RUNNER),scripts/systems/with-shell.sh) scripts/total.sh

.PHONY: run test test-c run-script test-programs run-tests

IO_PACKAGES := $(if $(filter file,$(origin IO))$(WITH_IO),io fetch)

# These two start make again, which then finds what was installed.
run:
	@scripts/packages.sh install build $(IO_PACKAGES)
	@$(MAKE) run-script

test:
	@scripts/packages.sh install build $(IO_PACKAGES) test
	@$(MAKE) run-tests

run-script: $(COMMAND)
	$(COMMAND) "$(SCRIPT)" $(ARGS)

# What the tests need. The files in scripts/make add to it.
test-programs: all

run-tests: test-programs $(if $(SPECS),,$(C_TESTS))
	@$(foreach test,$(if $(SPECS),,$(SKIPPED_C_TESTS)),echo "skipped: $(test): $(C_SKIP_REASON)";) :
	@$(TOTAL) $(if $(SPECS),,$(C_TESTS:%$(EXE)=%)) \
		"$(BUILD)/loophost spec/run.lua $(or $(SPECS),$(ALL_SPECS))"

test-c: $(C_TESTS)
	@$(TOTAL) $(C_TESTS:%$(EXE)=%)

export CC PKG_CONFIG LUA LUA_CFLAGS UV_CFLAGS UV_LIBS

-include $(sort $(wildcard scripts/make/*.mk))
