# Compiled twice: into the plugins that start a launcher, and into the static launchers.
noinst_LIBRARIES += liblauncher.a
liblauncher_a_SOURCES = plugins/common/launcher.c plugins/common/launcher.h \
	plugins/common/wall.c plugins/common/wall.h

launcher_objects = gen/static/plugins/common/launcher.o gen/static/plugins/common/wall.o
$(launcher_objects): $(liblauncher_a_SOURCES)
