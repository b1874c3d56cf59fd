libcore_a_SOURCES += \
	core/agent/batch.c core/agent/batch.h \
	core/agent/content.c core/agent/content.h \
	core/agent/lines.c core/agent/lines.h \
	core/agent/mcp.c core/agent/mcp.h \
	core/agent/reply.c core/agent/reply.h \
	core/agent/schema.c \
	core/agent/server.c core/agent/server.h \
	core/agent/task.c core/agent/task.h \
	core/agent/tools.c core/agent/tools.h

# Before 2.34, glibc kept threads in a library of their own.
CORE_LIBS += -lpthread
