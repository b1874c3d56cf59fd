pkginclude_HEADERS = core/include/sbx/plugin.h

# Shared with the plugins that ship with sbx.
noinst_LIBRARIES += libbase.a
libbase_a_SOURCES = \
	core/base/base.c core/base/base.h \
	core/base/buffer.c core/base/buffer.h \
	core/base/io.c core/base/io.h \
	core/base/json.c core/base/json.h \
	core/base/text.c core/base/text.h
