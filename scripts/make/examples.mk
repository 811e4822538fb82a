# make examples        the programs in host/examples, but for the game, in build/examples
# make game            builds and runs the game, which needs SDL2 (Debian: libsdl2-dev)
# make bench-entities  what scripted entities, budgets and the watchdog cost a game

EXAMPLES := $(patsubst host/%.c,$(BUILD)/%$(EXE),$(wildcard host/examples/*.c))
GAME := $(BUILD)/examples/game
ENTITIES := $(BUILD)/bench/entities

.PHONY: examples game bench-entities

# poll_loop shows Linux's eventfd, and the benchmarks are for this machine.
examples test-programs: $(filter-out $(if $(filter-out elf,$(PLATFORM)),%/poll_loop$(EXE)),$(EXAMPLES))
test-programs: $(if $(RUNNER),,$(ENTITIES))

game: $(GAME)
	$(GAME) host/examples/game/game.lua host/examples/game/level.lua

bench-entities: $(ENTITIES)
	@$(ENTITIES)

# These link the library and Lua alone, which shows that an embedder needs no libuv.
define embedder
@echo "CC $<"
$(call link,$(SOURCE_FLAGS) $(1) $(LUA_LIBS) -lm)
endef

$(EXAMPLES): $(BUILD)/%$(EXE): host/%.c $(LIBRARY)
	$(embedder)

$(ENTITIES): scripts/bench/entities.c $(LIBRARY)
	$(embedder)

$(GAME): host/examples/game/main.c $(LIBRARY)
	@$(PKG_CONFIG) 'sdl2 >= 2.0.18' || { echo "Missing, by its Debian name: libsdl2-dev"; exit 1; }
	$(call embedder,$(call pkg,--cflags --libs sdl2))

# ---- The C tests that need more than the common rule ----

idle_test_LIBS = -Wl,--wrap=malloc,--wrap=calloc,--wrap=realloc,--wrap=free
cplusplus_test_LIBS = $(if $(filter macos,$(PLATFORM)),-lc++,-lstdc++)

$(BUILD)/obj/spec/c/%.o: spec/c/%.cpp $(BUILD)/obj/flags
	@mkdir -p $(@D)
	@echo "CXX $<"
	@$(CXX) -std=c++17 $(filter-out -std=%,$(SOURCE_FLAGS)) -fPIC -MMD -MP -c $< -o $@

.PRECIOUS: $(BUILD)/obj/spec/c/%.o
C_TESTS += $(if $(SYSTEM),,$(patsubst %.cpp,$(BUILD)/%,$(wildcard spec/c/*_test.cpp)))
test-c: $(C_TESTS)
run-tests: $(if $(SPECS),,$(C_TESTS))
