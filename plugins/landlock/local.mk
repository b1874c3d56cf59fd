noinst_PROGRAMS += lib/sbx_landlock.so
plugin_DATA += lib/sbx_landlock.so
lib_sbx_landlock_so_SOURCES = plugins/landlock/landlock.c \
	plugins/landlock/scratch.c plugins/landlock/scratch.h
lib_sbx_landlock_so_LDFLAGS = $(PLUGIN_LINK)
lib_sbx_landlock_so_LDADD = liblauncher.a libbase.a

fence_sources = plugins/landlock/fence.c plugins/landlock/metadata.c plugins/landlock/scratch.c \
	plugins/landlock/targets.c plugins/landlock/task.c plugins/landlock/tracer.c \
	plugins/landlock/usage.c
fence_headers = plugins/landlock/metadata.h plugins/landlock/scratch.h plugins/landlock/targets.h \
	plugins/landlock/task.h plugins/landlock/tracer.h plugins/landlock/usage.h
fence_objects = $(fence_sources:%.c=gen/static/%.o)
helpers += lib/sbx-fence
lib/sbx-fence: $(fence_objects) $(launcher_objects) $(guest_objects)
	$(GUEST_LINK)
$(fence_objects): $(fence_headers) $(liblauncher_a_SOURCES) gen/fence_filter.h

gen/fence_filter.h: plugins/landlock/filter_rules.c $(filter_tool)
	$(MAKE_FILTER)

EXTRA_DIST += $(fence_sources) $(fence_headers) plugins/landlock/filter_rules.c
dist_man_MANS += plugins/landlock/sbx-landlock.8
