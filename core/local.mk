pkginclude_HEADERS = core/include/sbx/plugin.h

# Shared with the plugins that ship with sbx.
noinst_LIBRARIES += libbase.a
libbase_a_SOURCES = \
	core/base/base.c core/base/base.h \
	core/base/buffer.c core/base/buffer.h \
	core/base/io.c core/base/io.h \
	core/base/json.c core/base/json.h \
	core/base/text.c core/base/text.h \
	core/base/tree.c core/base/tree.h

noinst_LIBRARIES += libcore.a
libcore_a_SOURCES = \
	core/wire/frame.c core/wire/frame.h \
	core/wire/protocol.c core/wire/protocol.h \
	core/policy/limits.c core/policy/limits.h \
	core/policy/policy.c core/policy/policy.h \
	core/policy/scan.c core/policy/scan.h \
	core/policy/setting.c core/policy/setting.h \
	core/policy/source.c \
	core/policy/tier.c core/policy/tier.h \
	core/policy/trust.c core/policy/trust.h \
	core/plugin/describe.c core/plugin/describe.h \
	core/plugin/folder.h \
	core/plugin/host.c \
	core/plugin/inside.c core/plugin/inside.h \
	core/plugin/keeper.c core/plugin/keeper.h \
	core/plugin/load.c core/plugin/load.h \
	core/run/box.c core/run/box.h \
	core/run/exchange.c core/run/exchange.h \
	core/run/report.c core/run/report.h \
	core/run/request.c core/run/request.h \
	core/run/result.c core/run/result.h \
	core/run/run.c core/run/run.h \
	core/run/stack.c core/run/stack.h \
	core/run/warm.c core/run/warm.h \
	core/broker/broker.c core/broker/broker.h \
	core/broker/client.c core/broker/client.h \
	core/broker/listen.c core/broker/listen.h \
	core/broker/message.c core/broker/message.h \
	core/broker/pool.c \
	core/broker/queue.c \
	core/broker/state.h \
	core/broker/worker.c core/broker/worker.h \
	core/front/capture.c core/front/capture.h \
	core/front/command.c core/front/command.h \
	core/front/inputs.c core/front/inputs.h \
	core/front/session.c core/front/session.h \
	core/front/terminal.c core/front/terminal.h \
	core/selftest/bait.c core/selftest/bait.h \
	core/selftest/probe.c core/selftest/probe.h \
	core/selftest/survey.c core/selftest/survey.h \
	core/commands/check.c \
	core/commands/doctor.c \
	core/commands/plugin.c \
	core/commands/run.c \
	core/commands/selftest.c \
	core/commands/serve.c

CORE_LIBS = libcore.a libbase.a $(LIBCONFIG_LIBS) $(JSON_LIBS)

# The two differ only in where they look for plugins.
bin_PROGRAMS += core/sbx
core_sbx_SOURCES = core/commands/main.c core/plugin/folder_installed.c
core_sbx_CPPFLAGS = $(AM_CPPFLAGS) -DPLUGIN_FOLDER='"$(plugindir)"'
core_sbx_LDADD = $(CORE_LIBS)

# A new --prefix changes the folder. A variable keeps automake from taking this for the whole rule.
folder_object = core/plugin/core_sbx-folder_installed.$(OBJEXT)
$(folder_object): Makefile

noinst_PROGRAMS += sbx
sbx_SOURCES = core/commands/main.c core/plugin/folder_uninstalled.c
sbx_LDADD = $(CORE_LIBS)

# Turns the file in the first prerequisite into a C string.
EMBED = $(AM_V_GEN)$(MKDIR_P) gen && $(SED) 's/[\\"?]/\\&/g; s/.*/"&\\n"/' $< >$@

BUILT_SOURCES += gen/default_policy.h gen/warm_python.h gen/selftest_probes.h
gen/default_policy.h: conf/policy.conf
	$(EMBED)
gen/warm_python.h: core/run/warm.py
	$(EMBED)
gen/selftest_probes.h: core/selftest/probes.py
	$(EMBED)
EXTRA_DIST += core/run/warm.py core/selftest/probes.py

include core/agent/local.mk
include core/guest/local.mk
