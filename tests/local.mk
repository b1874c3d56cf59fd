# Plugins that misbehave on purpose. They are built beside the real ones, and never installed.
check_PROGRAMS += lib/test_backend.so
lib_test_backend_so_SOURCES = tests/plugins/backend.c
lib_test_backend_so_LDFLAGS = $(PLUGIN_LINK)
include tests/abi/local.mk
