noinst_PROGRAMS += lib/sbx_docker.so
plugin_DATA += lib/sbx_docker.so
dist_man_MANS += plugins/docker/sbx-docker.8
lib_sbx_docker_so_SOURCES = plugins/docker/docker.c plugins/docker/dialect.c
lib_sbx_docker_so_LDFLAGS = $(PLUGIN_LINK)
lib_sbx_docker_so_LDADD = libengine.a libhttp.a libcommon.a $(CURL_LIBS) $(JSON_LIBS)
