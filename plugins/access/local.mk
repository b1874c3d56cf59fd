noinst_PROGRAMS += lib/sbx_access.so
plugin_DATA += lib/sbx_access.so
lib_sbx_access_so_SOURCES = plugins/access/access.c
lib_sbx_access_so_LDFLAGS = $(PLUGIN_LINK)
lib_sbx_access_so_LDADD = libcommon.a

dist_man_MANS += plugins/access/sbx-access.8
