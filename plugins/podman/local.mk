noinst_PROGRAMS += lib/sbx_podman.so
plugin_DATA += lib/sbx_podman.so
dist_man_MANS += plugins/podman/sbx-podman.8
lib_sbx_podman_so_SOURCES = plugins/podman/podman.c plugins/podman/dialect.c
lib_sbx_podman_so_LDFLAGS = $(PLUGIN_LINK)
lib_sbx_podman_so_LDADD = libengine.a libhttp.a libcommon.a $(CURL_LIBS) $(JSON_LIBS)
