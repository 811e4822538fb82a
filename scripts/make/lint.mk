# `make lint` needs clang-format, clang-tidy, luacheck, lua-language-server and a StyLua that knows
# Lua 5.4. .ci/run shows where to get them.

sources = $(sort $(shell find $(wildcard host lua scripts spec) -name '$(1)'))
C_FILES = $(call sources,*.[ch]) $(call sources,*.cpp)
LUA_FILES = $(filter-out spec/ordering/recorded/%,$(call sources,*.lua))
TIDY_FILES = $(wildcard host/core/*.c host/bind/*.c host/cli/*.c $(if $(WITH_IO),host/io/*.c))
TIDY_TARGETS = $(addprefix tidy/,$(TIDY_FILES))

.PHONY: lint lint-format lint-c lint-lua format

lint: lint-format lint-lua lint-c

lint-format:
	@clang-format --dry-run --Werror $(C_FILES)
	@stylua --check $(LUA_FILES)

lint-c: $(TIDY_TARGETS)

tidy/%:
	@echo "TIDY $*"
	@clang-tidy --quiet $* -- $(SOURCE_FLAGS) -fno-caret-diagnostics

lint-lua:
	@luacheck --quiet --codes --no-color $(LUA_FILES)
	@lua-language-server --check=. --checklevel=Warning --logpath=$(BUILD)/luals

format:
	@clang-format -i $(C_FILES)
	@stylua $(LUA_FILES)
