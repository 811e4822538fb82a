# make check-races       holds the explorer's lists against real Node: see scripts/races/README.md
# make check-page        steps through the page of --trace=FILE.html in headless Chromium
# make bench-scenarios   times 10,000 calls of spec.assertOrder

NODE ?= node

.PHONY: check-races check-page bench-scenarios

check-races: $(COMMAND)
	@$(COMMAND) scripts/races/check.lua '$(NODE)' $(ARGS)

check-page: $(COMMAND)
	@$(TEST_ENV) $(COMMAND) spec/run.lua spec/kit/page_check.lua

bench-scenarios: $(COMMAND)
	@$(COMMAND) scripts/bench/scenarios.lua
