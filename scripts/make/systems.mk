# The builds for other systems, from Debian. host/port/README.md says what each needs.
#
# make build-SYSTEM  builds in build/SYSTEM, for windows, musl, x86, wasm or macos; GOAL=... names
#                    other targets than `all`
# make test-SYSTEM   and runs the tests there, but for macos; it takes SPECS, as `make test` does
# make check-msvc    has MinGW refuse what MSVC would
#
# Lua and libuv are built for each on first use, and kept in TOOLS.

SYSTEMS := windows musl x86 wasm macos

windows_TOOLS = CC=x86_64-w64-mingw32-gcc AR=x86_64-w64-mingw32-ar
musl_TOOLS = CC=musl-gcc AR=ar
x86_TOOLS = CC=i686-linux-gnu-gcc AR=i686-linux-gnu-ar
wasm_TOOLS = CC=emcc AR=emar
macos_TOOLS = CC=$(abspath scripts/systems/macos-cc) AR=$(abspath scripts/systems/macos-ar)

WINE_FOLDER = /usr/lib/wine
# Wine needs some fixed addresses, and cannot start if Linux has put the heap there at random.
WINE = setarch -R $(WINE_FOLDER)/wine64
WINE_ENV = WINEPREFIX=$(TOOLS)/wine WINEDEBUG=-all WINEDLLOVERRIDES=mscoree,mshtml= LC_ALL=C.UTF-8
X86_LIBS = /usr/i686-linux-gnu/lib
windows_SETTINGS = RUNNER='$(WINE)' WINDRES=x86_64-w64-mingw32-windres \
	STOCK_LUA='$(WINE) $(TOOLS)/windows/bin/lua.exe' RUNTIME_FILES="$(TOOLS)/windows/bin/*.dll"
# Debian has no libcurl that musl can load.
musl_SETTINGS = STOCK_LUA=$(TOOLS)/musl/bin/lua LEFT_OUT='spec/io/http%'
x86_SETTINGS = IO=0 LDFLAGS=-Wl,-dynamic-linker,$(X86_LIBS)/ld-linux.so.2,-rpath,$(X86_LIBS) \
	STOCK_LUA='$(X86_LIBS)/ld-linux.so.2 --library-path $(X86_LIBS) $(TOOLS)/x86/bin/lua'
# These need signals, child processes or a C module.
wasm_SETTINGS = IO=0 RUNNER=node LEFT_OUT='spec/cli/% spec/bench/% spec/kit/views_spec.lua spec/trace/%'

system_make = PKG_CONFIG_PATH= PKG_CONFIG_LIBDIR=$(TOOLS)/$*/lib/pkgconfig $(MAKE) BUILD=$(BUILD)/$* \
	$($*_TOOLS) $($*_SETTINGS) CFLAGS='$(SYSTEM_CFLAGS)' ASSERTIONS=1 SYSTEM=$*
SYSTEM_CFLAGS ?= -O1
GOAL ?= all

.PHONY: $(foreach goal,libraries build test,$(addprefix $(goal)-,$(SYSTEMS))) start-wine

$(addprefix libraries-,$(SYSTEMS)): libraries-%:
	@mkdir -p $(TOOLS)
	@flock $(TOOLS)/$*.lock $(MAKE) -s -f scripts/systems/libraries.mk TOOLS=$(TOOLS) SYSTEM=$* \
		$($*_TOOLS)

$(addprefix build-,$(SYSTEMS)): build-%: libraries-%
	@$(system_make) $(GOAL)

$(addprefix test-,$(filter-out macos,$(SYSTEMS))): test-%: libraries-%
	@$(system_make) run-tests

# Wine's services would else be started by a test, and keep its pipes open. They end by themselves.
start-wine:
	@mkdir -p $(TOOLS)/wine
	@flock -o $(TOOLS)/wine.lock env $(WINE_ENV) sh -c \
		'$(WINE_FOLDER)/wineserver -p120; $(WINE) cmd /c exit' </dev/null >/dev/null 2>&1

# The command as CMake builds it for Windows.
.PHONY: test-windows-cmake
test-windows-cmake: libraries-windows start-wine
	cmake -S host -B $(BUILD)/windows-cmake -DCMAKE_SYSTEM_NAME=Windows -DCMAKE_BUILD_TYPE=Debug \
		-DCMAKE_C_COMPILER=x86_64-w64-mingw32-gcc -DCMAKE_PREFIX_PATH=$(TOOLS)/windows
	cmake --build $(BUILD)/windows-cmake
	cp $(TOOLS)/windows/bin/lua54.dll $(TOOLS)/windows/lib/cjson.dll $(BUILD)/windows-cmake
	$(WINE_ENV) $(WINE) $(BUILD)/windows-cmake/loophost.exe -e \
		'assert(require("cjson") and await(require("loophost.fs").stat(".")) and utf8.len("é") == 1)'
	@echo "A libcurl that is only in the current folder must not be loaded:"
	cd $(TOOLS)/windows/bin && $(WINE_ENV) $(WINE) $(abspath $(BUILD))/windows-cmake/loophost.exe -e \
		'print(pcall(require("loophost.http").fetch, "none:"))' | grep 'needs libcurl 7'

.PHONY: check-msvc
check-msvc:
	@$(MAKE) build-windows GOAL=msvc-syntax

# ---- Inside the make for one system ----

ifdef SYSTEM
TEST_ENV += LOOPHOST_SYSTEM=$(SYSTEM) LUA_PATH_5_4=';;/usr/share/lua/5.4/?.lua' \
	LUA_CPATH_5_4='$(TOOLS)/$(SYSTEM)/lib/?$(MODULE_SUFFIX)'
endif

# All that `make test` would build.
.PHONY: all-tests
all-tests: test-programs $(C_TESTS)

ifeq ($(SYSTEM),windows)
RUNNER_ENV = $(WINE_ENV)
TEST_ENV += $(RUNNER_ENV)
test-programs test-c: | start-wine

# Compiles the files that match the patterns $(2), with the flags $(1).
define check_syntax
@mkdir -p $(BUILD)/msvc
@$(CC) $(SOURCE_FLAGS) $(1) -x c-header scripts/systems/msvc_headers.h -o $(BUILD)/msvc/headers.h.gch
@$(CC) $(SOURCE_FLAGS) $(1) -pedantic-errors -Wvla -Werror -fsyntax-only -I$(BUILD)/msvc \
	-include headers.h -include scripts/systems/msvc.h $(call files,host,$(filter %.c,$(2)))
endef

.PHONY: msvc-syntax
msvc-syntax:
	$(call check_syntax,,$(filter-out port/%,$(LOOP_FILES)) $(KIT_FILES))
	$(call check_syntax,-DWITH_WINDOWS_H,$(filter port/%,$(LOOP_FILES)) $(STATE_FILES) $(IO_FILES) $(CLI_FILES))
endif
