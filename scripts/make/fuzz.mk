# make fuzz        runs each target of spec/fuzz for FUZZ_SECONDS; FUZZ=api chooses one
# make fuzz-short  a short seeded run, as in CI
#
# Both need clang and libFuzzer (Debian: libclang-rt-dev). What the fuzzer learns stays in
# build/fuzz/corpus, and an input that fails is saved in build/fuzz.

FUZZ ?= $(filter-out $(if $(WITH_IO),,message),$(basename $(notdir $(wildcard spec/fuzz/*.c))))
FUZZ_SECONDS ?= 60
# With pages and segments this small, a few calls reach the code that grows and shrinks them.
TINY_SIZES = -DPAGE_TASKS=8 -DSPARE_PAGES=1 -DSEGMENT_VALUES=9
FUZZ_MAKE = $(MAKE) BUILD=$(BUILD)/fuzz CC=clang SANITIZE=address,undefined \
	CFLAGS='-O1 -g -fsanitize=fuzzer-no-link -fno-sanitize-coverage=trace-cmp' \
	CPPFLAGS='$(TINY_SIZES)'

.PHONY: fuzz fuzz-short

fuzz:
	@mkdir -p $(addprefix $(BUILD)/fuzz/corpus/,$(FUZZ))
	@$(FUZZ_MAKE) $(addprefix fuzz/,$(FUZZ)) \
		FUZZ_OPTIONS='-max_total_time=$(FUZZ_SECONDS) $(BUILD)/fuzz/corpus/$$*'

fuzz-short:
	@$(FUZZ_MAKE) $(addprefix fuzz/,$(FUZZ)) FUZZ_OPTIONS='-seed=1 -runs=5000 -verbosity=0'

fuzz/%: $(BUILD)/fuzzer/%
	$< -max_len=1024 -len_control=0 -entropic=0 -timeout=60 -print_funcs=0 \
		-artifact_prefix=$(BUILD)/$*- $(FUZZ_OPTIONS)

.PRECIOUS: $(BUILD)/fuzzer/%
$(BUILD)/fuzzer/%: $(BUILD)/obj/spec/fuzz/%.o $(LIBRARY)
	@mkdir -p $(@D)
	@$(LINK) -fsanitize=fuzzer $^ $(PROGRAM_LIBS) -o $@
