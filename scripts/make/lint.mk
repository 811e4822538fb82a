# `make lint` needs SDL2 for the game, clang-format, clang-tidy, luacheck, lua-language-server
# and a StyLua that knows Lua 5.4. .ci/run shows where to get them.

sources = $(sort $(shell find $(wildcard host lua scripts spec) -name '$(1)'))
C_FILES = $(call sources,*.[ch]) $(call sources,*.cpp)
LUA_FILES = $(filter-out spec/ordering/recorded/%,$(call sources,*.lua))
TIDY_FILES = $(filter-out host/port/windows/% $(if $(WITH_IO),,host/io/% spec/fuzz/message.c),$(call sources,*.c))
# By default the analyzer spends most of its time giving up on the longest functions.
TIDY_FLAGS = $(SOURCE_FLAGS) $(call pkg,--cflags sdl2) -fno-caret-diagnostics \
	-Xclang -analyzer-config -Xclang max-nodes=10000
TIDY_TARGETS = $(addprefix tidy/,$(TIDY_FILES))

.PHONY: lint lint-format lint-c lint-lua lint-layers lint-portable format

lint: lint-format lint-layers lint-portable lint-lua lint-c

lint-format:
	@clang-format --dry-run --Werror $(C_FILES)
	@stylua --check $(LUA_FILES)

lint-layers: $(COMMAND_OBJECTS)
	@nm -A -g $^ | $(LUA) scripts/layers.lua

# What a Mac runs of `make`, `make run`, `make test` and `make install`.
lint-portable:
	@$(LUA) scripts/portable.lua Makefile host/sources.mk scripts/make/platforms/macos.mk \
		$(wildcard scripts/make/*.mk scripts/*.sh)

lint-c: $(TIDY_TARGETS)

tidy/%:
	@echo "TIDY $*"
	@clang-tidy --quiet $* -- $(TIDY_FLAGS)

lint-lua:
	@luacheck --quiet --codes --no-color $(LUA_FILES)
	@lua-language-server --check=. --checklevel=Warning --logpath=$(BUILD)/luals

format:
	@clang-format -i $(C_FILES)
	@stylua $(LUA_FILES)
