# make bench  times the scheduler beside the peers that are installed; see scripts/bench/README.md

BENCH_HOST := $(BUILD)/bench/host

.PHONY: bench

test-programs: $(if $(RUNNER),,$(BENCH_HOST))

bench: all $(BENCH_HOST)
	@$(COMMAND) scripts/bench/run.lua $(BUILD)
	@$(if $(WITH_IO),$(COMMAND) scripts/bench/http/run.lua)

$(BENCH_HOST): scripts/bench/host.c $(LIBRARY)
	$(embedder)
