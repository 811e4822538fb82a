# make conformance          compares the command with Node, Node 10 and Chromium on random programs
# make conformance-record   records the orders that `make test` checks
# scripts/conformance/README.md has the settings.

FROZEN_CLOCK := $(BUILD)/conformance/frozen_clock.so
CONFORMANCE = LOOPHOST_BUILD='$(abspath $(BUILD))' LD_PRELOAD=$(abspath $(FROZEN_CLOCK)) \
	$(COMMAND) scripts/conformance/main.lua

.PHONY: conformance conformance-record

conformance: $(COMMAND) $(FROZEN_CLOCK)
	@$(CONFORMANCE) compare

conformance-record: $(COMMAND) $(FROZEN_CLOCK)
	@$(CONFORMANCE) record

# It is loaded into Node too, so it takes none of our sanitizers and hides no name.
$(FROZEN_CLOCK): scripts/conformance/harness/frozen_clock.c
	@mkdir -p $(@D)
	@$(CC) -D_GNU_SOURCE -O2 -shared -fPIC $< -ldl -o $@
