# make install, make uninstall (both take PREFIX and DESTDIR) and make dist.

PREFIX ?= /usr/local
BINDIR ?= $(PREFIX)/bin
LIBDIR ?= $(PREFIX)/lib
INCLUDEDIR ?= $(PREFIX)/include
DATADIR ?= $(PREFIX)/share
MODULEDIR ?= $(PREFIX)/lib/lua/$(LUA_VERSION)

DIST := loophost-$(VERSION)

.PHONY: module install install-module uninstall dist

module: $(MODULE)

$(BUILD)/loophost.1: host/cli/README.md scripts/package/man.lua host/include/loophost.h | requirements
	@mkdir -p $(@D)
	@$(LUA) scripts/package/man.lua $(VERSION) < $< > $@

$(BUILD)/loophost.pc: FORCE
	@mkdir -p $(@D)
	@rm -f $@
	@$(LUA) scripts/package/pc.lua $(VERSION) "$(LIBDIR)" "$(INCLUDEDIR)" '$(LUA_CFLAGS)' \
		'$(MORE_PC_LIBS) $(LUA_LIBS)' '$(IO_LIBS) -lm $(LINK_FLAGS)' > $@

# Installs the files $(2) in the folder $(3), with the mode $(1).
put = mkdir -p "$(DESTDIR)$(3)" && install -m $(1) $(2) "$(DESTDIR)$(3)"

install-module: $(MODULE)
	$(call put,755,$(MODULE),$(MODULEDIR))

# The command of `make release`, unless a source has changed since: the plain one is then newer.
RELEASE_COMMAND = $(wildcard $(BUILD)/release/loophost)
BEST_COMMAND = $(or $(if $(RELEASE_COMMAND),$(shell \
	[ $(COMMAND) -nt $(RELEASE_COMMAND) ] || echo $(RELEASE_COMMAND))),$(COMMAND))

install: all install-module $(BUILD)/loophost.1 $(BUILD)/loophost.pc
	@$(if $(filter-out $(BEST_COMMAND),$(RELEASE_COMMAND)),\
		echo "The release build is out of date: this installs the plain one.",:)
	$(call put,755,$(BEST_COMMAND),$(BINDIR))
	$(call put,644,$(LIBRARY),$(LIBDIR))
ifdef LINK_NAME
	$(call put,755,$(SHARED_LOOP) $(SHARED_IO),$(LIBDIR))
	rm -f "$(DESTDIR)$(LIBDIR)/$(LINK_NAME)"
	$(call write_link_name,$(DESTDIR)$(LIBDIR))
endif
	$(call put,644,$(BUILD)/loophost.pc,$(LIBDIR)/pkgconfig)
	$(call put,644,host/include/loophost.h,$(INCLUDEDIR))
	$(call put,644,$(BUILD)/loophost.1,$(DATADIR)/man/man1)
	$(call put,644,lua/types/*.lua,$(DATADIR)/loophost/types)
	$(call put,644,lua/types/loophost/*.lua,$(DATADIR)/loophost/types/loophost)
	@$(if $(DESTDIR)$(filter-out elf,$(PLATFORM)),,[ "$$(id -u)" != 0 ] || ldconfig)

uninstall:
	rm -f "$(DESTDIR)$(BINDIR)/$(notdir $(COMMAND))" "$(DESTDIR)$(MODULEDIR)/$(notdir $(MODULE))" \
		$(foreach file,$(notdir $(LIBRARY) $(SHARED_LOOP) $(SHARED_IO)) $(LINK_NAME) \
			pkgconfig/loophost.pc,"$(DESTDIR)$(LIBDIR)/$(file)") \
		"$(DESTDIR)$(INCLUDEDIR)/loophost.h" "$(DESTDIR)$(DATADIR)/man/man1/loophost.1"
	rm -rf "$(DESTDIR)$(DATADIR)/loophost/types"
	@rmdir "$(DESTDIR)$(DATADIR)/loophost" 2>/dev/null || true

dist:
	@rm -rf $(BUILD)/$(DIST)
	@mkdir -p $(BUILD)/$(DIST)
	@cp -Rp $(wildcard host lua scripts spec Makefile README.md .ci .clang-* .gitignore .lua* .stylua*) \
		$(BUILD)/$(DIST)
	tar -czf $(BUILD)/$(DIST).tar.gz $(TAR_FLAGS) -C $(BUILD) $(DIST)
	@rm -rf $(BUILD)/$(DIST)
