# make install, make uninstall (both take PREFIX and DESTDIR) and make dist.

PREFIX ?= /usr/local
BINDIR ?= $(PREFIX)/bin
LIBDIR ?= $(PREFIX)/lib
INCLUDEDIR ?= $(PREFIX)/include
DATADIR ?= $(PREFIX)/share
MODULEDIR ?= $(PREFIX)/lib/lua/5.4

TYPES := $(patsubst lua/%,%,$(wildcard lua/types/*.lua lua/types/*/*.lua))
DIST := loophost-$(VERSION)

.PHONY: module install install-module uninstall dist

module: $(MODULE)

$(BUILD)/loophost.1: host/cli/README.md scripts/package/man.lua host/include/loophost.h | requirements
	@mkdir -p $(@D)
	@$(LUA) scripts/package/man.lua $(VERSION) < $< > $@

$(BUILD)/loophost.pc: FORCE
	@mkdir -p $(@D)
	@rm -f $@
	@printf '%s\n' 'libdir=$(LIBDIR)' 'includedir=$(INCLUDEDIR)' '' \
		'Name: loophost' "Description: JavaScript's event loop for Lua 5.4" 'Version: $(VERSION)' \
		'Cflags: -I"$${includedir}" $(LUA_CFLAGS)' 'Libs: -L"$${libdir}" -lloophost $(LUA_LIBS)' \
		'Libs.private: $(IO_LIBS) -lm -pthread' > $@

install-module: $(MODULE)
	install -D -m 755 $(MODULE) "$(DESTDIR)$(MODULEDIR)/loophost.so"

install: all install-module $(BUILD)/loophost.1 $(BUILD)/loophost.pc
	install -D -m 755 $(COMMAND) "$(DESTDIR)$(BINDIR)/loophost"
	install -D -m 644 $(LIBRARY) "$(DESTDIR)$(LIBDIR)/libloophost.a"
	install -D -m 755 $(SHARED_LIBRARY) "$(DESTDIR)$(LIBDIR)/$(SONAME)"
	ln -sf $(SONAME) "$(DESTDIR)$(LIBDIR)/libloophost.so"
	install -D -m 644 $(BUILD)/loophost.pc "$(DESTDIR)$(LIBDIR)/pkgconfig/loophost.pc"
	install -D -m 644 host/include/loophost.h "$(DESTDIR)$(INCLUDEDIR)/loophost.h"
	install -D -m 644 $(BUILD)/loophost.1 "$(DESTDIR)$(DATADIR)/man/man1/loophost.1"
	for file in $(TYPES); do \
		install -D -m 644 lua/$$file "$(DESTDIR)$(DATADIR)/loophost/$$file" || exit; done
	@$(if $(DESTDIR),,[ "$$(id -u)" != 0 ] || ldconfig)

uninstall:
	rm -f "$(DESTDIR)$(BINDIR)/loophost" "$(DESTDIR)$(MODULEDIR)/loophost.so" \
		$(foreach file,libloophost.a libloophost.so $(SONAME) pkgconfig/loophost.pc,\
			"$(DESTDIR)$(LIBDIR)/$(file)") \
		"$(DESTDIR)$(INCLUDEDIR)/loophost.h" "$(DESTDIR)$(DATADIR)/man/man1/loophost.1"
	rm -rf "$(DESTDIR)$(DATADIR)/loophost/types"
	@rmdir "$(DESTDIR)$(DATADIR)/loophost" 2>/dev/null || true

dist:
	@mkdir -p $(BUILD)
	tar -czf $(BUILD)/$(DIST).tar.gz --sort=name --owner=0 --group=0 --transform='s,^,$(DIST)/,S' \
		$(wildcard host lua scripts spec Makefile README.md .ci .clang-* .gitignore .lua* .stylua*)
