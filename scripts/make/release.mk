# make release       build/release/loophost: the command and Lua compiled as one program, by GCC,
#                    guided by a profile. LUA_SRC=DIR names the source of Lua 5.4; without it, the
#                    system's source package is fetched.
# make test-release  every spec, on that command

RELEASE := $(abspath $(BUILD)/release)
PACKAGED_LUA = $(TOOLS)/sources/lua5.4
LUA_SRC ?= $(PACKAGED_LUA)
RELEASE_FLAGS ?= -O2 -g

.PHONY: release test-release release-command

release:
	@scripts/packages.sh install build $(IO_PACKAGES) test \
		$(if $(filter file,$(origin LUA_SRC)),source)
	@$(if $(filter file,$(origin LUA_SRC)),scripts/systems/source.sh lua5.4 $(PACKAGED_LUA))
	@$(MAKE) $(RELEASE)/loophost

test-release: release
	@$(TEST_ENV) LOOPHOST_COMMAND=$(RELEASE)/loophost scripts/total.sh \
		"$(RELEASE)/loophost spec/run.lua $(or $(SPECS),$(ALL_SPECS))"

LUA_FOLDER = $(or $(patsubst %/lapi.c,%,$(wildcard $(LUA_SRC)/src/lapi.c $(LUA_SRC)/lapi.c)),\
	$(error LUA_SRC=$(LUA_SRC) is not the source of Lua: it has no lapi.c or src/lapi.c))
release_make = $(MAKE) release-command BUILD=$(RELEASE) LUA_SRC=$(LUA_SRC) IO=$(IO) \
	LUA_CFLAGS=-I$(LUA_FOLDER) LUA_ARCHIVE= LUA_LIBS= CODE_FLAGS='-pthread -fPIE -fno-plt' \
	LINKED=$(1) CFLAGS='$(RELEASE_FLAGS) -flto=auto $(2)'

ifndef LINKED

$(RELEASE)/settings: FORCE
	$(call record,$(LUA_FOLDER) $(RELEASE_FLAGS) $(CC) $(CPPFLAGS) $(LDFLAGS))

# The plain command is remade whenever a source changes. The specs also need the plain programs.
$(RELEASE)/loophost: $(COMMAND) $(RELEASE)/settings $(wildcard scripts/release/*) | test-programs
	@find $(RELEASE) -name '*.gcda' -delete
	@echo "Building the command that takes the profile"
	+@$(call release_make,$(RELEASE)/counting,-fprofile-generate -fprofile-update=single) >/dev/null
	@echo "Training"
	@$(TEST_ENV) scripts/release/train.sh $(RELEASE)/counting $(ALL_SPECS) >$(RELEASE)/training.log
	@echo "Building $@"
	+@$(call release_make,$@,$(PROFILE_FLAGS)) >/dev/null

# Threads count without locks, which the correction allows for. All but the last thousandth of the
# counts are taken for hot: the default hundredth leaves out much that other programs live in.
PROFILE_FLAGS = -fprofile-use -fprofile-correction -fprofile-partial-training -Wno-missing-profile \
	--param=hot-bb-count-ws-permille=999

else

LUA_OBJECTS := $(patsubst $(LUA_FOLDER)/%.c,$(BUILD)/obj/lua/%.o,\
	$(filter-out %/lua.c %/luac.c %/ltests.c,$(wildcard $(LUA_FOLDER)/l*.c)))
# Modules are looked for where the system's Lua looks.
lua_path = $(shell $(LUA) -E -e 'io.write(package.$(1))')
LUA_SOURCE_FLAGS := -std=gnu99 -DLUA_USE_LINUX -DLUA_COMPAT_5_3 \
	$(if $(shell grep -l luai_jmpbuf $(LUA_FOLDER)/ldo.c),-include scripts/release/quick_try.h) \
	-DLUA_PATH_DEFAULT='"$(call lua_path,path)"' -DLUA_CPATH_DEFAULT='"$(call lua_path,cpath)"'

$(BUILD)/obj/lua/%.o: $(LUA_FOLDER)/%.c $(BUILD)/obj/flags
	@mkdir -p $(@D)
	@$(CC) $(LUA_SOURCE_FLAGS) $(CODE_FLAGS) $(CPPFLAGS) $(CFLAGS) -c $< -o $@

# Only Lua's names and the public ones are exported, as by the plain command.
COMPILE += -fvisibility=hidden

release-command: $(COMMAND_OBJECTS) $(LUA_OBJECTS)
	@$(LINK) $(CODE_FLAGS) $^ $(COMMAND_LIBS) -o $(LINKED)

endif
