# Each folder has a fragment, which adds to the lists that start here.

plugindir = $(libdir)/sbx

AM_CPPFLAGS = -D_GNU_SOURCE -include config.h -I$(srcdir)/core -I$(srcdir)/core/include \
	-I$(srcdir)/plugins -Igen $(LIBCONFIG_CFLAGS) $(JSON_CFLAGS) $(CURL_CFLAGS)
AM_CFLAGS = -std=gnu11 -fPIC -fvisibility=hidden -ffunction-sections -fdata-sections \
	$(WARNINGS) $(HARDENING) $(SANITIZERS)
AM_LDFLAGS = -pie -Wl,--gc-sections $(LINK_HARDENING)
ARFLAGS = cr

# A plugin is built as lib/sbx_NAME.so, where the uninstalled ./sbx looks. It is installed as data,
# so that --program-prefix leaves its name alone.
PLUGIN_LINK = -shared -Wl,--gc-sections $(LINK_HARDENING) $(PLUGIN_DEFS)

bin_PROGRAMS =
noinst_PROGRAMS =
noinst_LIBRARIES =
check_PROGRAMS =
plugin_DATA =
dist_man_MANS =
BUILT_SOURCES =
CLEANFILES =
TESTS =
EXTRA_DIST = autogen.sh README.md CHANGELOG.md conf/install-packages conf/quickstart

# Static executables that are installed beside the plugins.
helpers =

include core/local.mk
include plugins/local.mk
include conf/local.mk
include docs/local.mk
include tests/local.mk

# Whole folders are distributed, so take out what building and testing leave in them.
dist-hook:
	chmod -R u+w $(distdir)
	find $(distdir)/tests $(distdir)/docs \( -name __pycache__ -o -name node_modules -o -name .deps \
		-o -name .dirstamp -o -name '*.o' -o -name '*.log' -o -name '*.trs' \) -prune -exec rm -rf {} +
	rm -f $(check_PROGRAMS:%=$(distdir)/%)
