# make bench         times the scheduler beside the peers that are installed
# make bench-report  prints the figures of scripts/bench/README.md

BENCH_HOST := $(BUILD)/bench/host

.PHONY: bench bench-report

test-programs: $(if $(RUNNER),,$(BENCH_HOST))

bench: all $(BENCH_HOST)
	@$(COMMAND) scripts/bench/run.lua $(BUILD)
	@$(if $(WITH_IO),$(COMMAND) scripts/bench/tools/run.lua)
	@$(if $(WITH_IO),$(COMMAND) scripts/bench/http/run.lua)
	@$(if $(WITH_IO),$(COMMAND) scripts/bench/serve/run.lua)

bench-report: all $(BENCH_HOST) $(BUILD)/bench/entities
	@$(COMMAND) scripts/bench/report.lua $(BUILD)

$(BENCH_HOST): scripts/bench/host.c $(LIBRARY)
	$(embedder)
