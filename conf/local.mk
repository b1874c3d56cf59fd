# The command's name once --program-prefix has had its way. Its units and completion follow it.
program = $(shell echo sbx | $(SED) '$(transform)')

pkgconfigdir = $(libdir)/pkgconfig
unitdir = $(prefix)/lib/systemd/system
completiondir = $(datadir)/bash-completion/completions
apparmordir = $(pkgdatadir)/apparmor

# The policy and the profile are samples: `make install` puts nothing in force.
dist_pkgdata_DATA = conf/policy.conf
apparmor_DATA = gen/apparmor/sbx-jail
pkgconfig_DATA = gen/sbx.pc
unit_DATA = gen/$(program).service gen/$(program).socket
completion_DATA = gen/completion/$(program)

FILL_IN = $(AM_V_GEN)$(MKDIR_P) $(@D) && $(SED) -e 's|@[p]rogram@|$(program)|g' \
	-e 's|@[b]indir@|$(bindir)|g' -e 's|@[p]lugindir@|$(plugindir)|g' \
	-e 's|@[i]ncludedir@|$(includedir)|g' -e 's|@[v]ersion@|$(PACKAGE_VERSION)|g' $< >$@

gen/apparmor/sbx-jail: conf/apparmor/sbx-jail.in Makefile
	$(FILL_IN)
gen/sbx.pc: conf/install/sbx.pc.in Makefile
	$(FILL_IN)
gen/$(program).service: conf/systemd/sbx.service.in Makefile
	$(FILL_IN)
gen/$(program).socket: conf/systemd/sbx.socket.in Makefile
	$(FILL_IN)
gen/completion/$(program): conf/install/completion.bash.in Makefile
	$(FILL_IN)

install-data-hook:
	$(SHELL) $(srcdir)/conf/install/rename-in-pages '$(transform)' '$(DESTDIR)$(mandir)' \
		$(notdir $(dist_man_MANS))

EXTRA_DIST += conf
