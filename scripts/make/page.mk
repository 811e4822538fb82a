# make check-page    works the trace page in Chromium, and loads a JSON trace in its DevTools
# make lint-page     lints its HTML, CSS and JavaScript; `make format-page` rewrites the last two
#
# They need Node 20 or later, and install their npm packages in build/tools. CHROMIUM names the
# browser.

NODE ?= node
PAGE_TOOLS := build/tools/page/node_modules
PAGE_FILES := lua/loophost/trace/page spec/trace
BIOME = $(PAGE_TOOLS)/.bin/biome check --indent-style=space --line-width=100 --error-on-warnings \
	$(PAGE_FILES)

.PHONY: check-page lint-page format-page

$(PAGE_TOOLS): scripts/make/page.mk
	@npm install --silent --prefix $(@D) @biomejs/biome@2.6.12 html-validate@10.17.0 \
		playwright-core@1.66.1
	@touch $@

check-page: $(COMMAND) $(PAGE_TOOLS)
	@$(TEST_ENV) NODE_PATH=$(PAGE_TOOLS) $(NODE) --test-reporter=spec spec/trace/page.test.js

lint-page: $(PAGE_TOOLS)
	@$(BIOME)
	@$(PAGE_TOOLS)/.bin/html-validate lua/loophost/trace/page/index.html

format-page: $(PAGE_TOOLS)
	@$(BIOME) --write
