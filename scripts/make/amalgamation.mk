# make amalgamation  the loop as one file, with its header, in build/amalgamation

AMALGAMATION := $(BUILD)/amalgamation

# The port comes last, so that the macros of windows.h reach none of the other files.
LOOP_SOURCES := $(LOOP_OBJECTS:$(BUILD)/obj/%.o=%.c)
PORT_SOURCES := $(filter host/port/$(PORT)/%,$(LOOP_SOURCES))
AMALGAMATED := $(filter-out $(PORT_SOURCES),$(LOOP_SOURCES)) \
	$(foreach port,posix windows,$(PORT_SOURCES:host/port/$(PORT)/%=host/port/$(port)/%))

.PHONY: amalgamation

amalgamation: $(AMALGAMATION)/loophost.c $(AMALGAMATION)/loophost.h

$(AMALGAMATION)/loophost.c: scripts/package/amalgamate.lua $(AMALGAMATED) $(PRIVATE_HEADERS) \
		$(BUILD)/obj/files
	@mkdir -p $(@D)
	@$(LUA) $< $(AMALGAMATED) > $@

$(AMALGAMATION)/loophost.h: host/include/loophost.h
	@mkdir -p $(@D)
	@cp $< $@
