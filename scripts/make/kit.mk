# make check-races       holds the explorer's lists against real Node: see scripts/races/README.md
# make bench-races       times spec.check beside fast-check, which it installs in the build folder
# make bench-scenarios   times 10,000 calls of spec.assertOrder

NODE ?= node
FAST_CHECK := $(BUILD)/tools/fast-check

.PHONY: check-races bench-races bench-scenarios

check-races: $(COMMAND)
	@$(COMMAND) scripts/races/check.lua '$(NODE)' $(ARGS)

$(FAST_CHECK)/node_modules:
	npm install --silent --prefix $(FAST_CHECK) fast-check@5.0.1

bench-races: $(COMMAND) $(FAST_CHECK)/node_modules
	@NODE_PATH='$(abspath $(FAST_CHECK))/node_modules' \
		$(COMMAND) scripts/races/compare.lua $(COMMAND) '$(NODE)' $(ARGS)

bench-scenarios: $(COMMAND)
	@$(COMMAND) scripts/bench/scenarios.lua
