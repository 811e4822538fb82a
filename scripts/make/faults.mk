# make sweep     every fault of memory_test.c at every allocation
# make soak      100 million mixed jobs, and a year on the virtual and the host's clock
# make coverage  the lines of C that the tests run, by gcov; fails below the project's bounds

memory_test_LIBS = -Wl,--wrap=malloc,--wrap=calloc,--wrap=realloc

.PHONY: sweep soak coverage

sweep: $(BUILD)/spec/c/memory_test
	$< all

soak: $(BUILD)/spec/c/soak_test
	$< 1000

coverage:
	@mkdir -p $(BUILD)/coverage
	@find $(BUILD)/coverage -name '*.gcda' -delete
	@$(MAKE) test BUILD=$(BUILD)/coverage CC=gcc CFLAGS='-O0 -g --coverage -fprofile-update=atomic'
	@gcov --stdout $$(find $(BUILD)/coverage/obj/host -name '*.gcno' ! -path '*/examples/*') \
		| $(LUA) scripts/coverage.lua $(BUILD)/coverage/missed.txt
