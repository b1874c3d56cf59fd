# Built against v1/sbx/plugin.h, the header as it was first released. Never edit that copy.
check_PROGRAMS += lib/test_guard.so lib/test_audit.so
lib_test_guard_so_SOURCES = tests/abi/stack.c tests/abi/v1/sbx/plugin.h
lib_test_guard_so_LDFLAGS = $(PLUGIN_LINK)
lib_test_audit_so_SOURCES = $(lib_test_guard_so_SOURCES)
lib_test_audit_so_CPPFLAGS = -DKIND=SBX_AUDIT
lib_test_audit_so_LDFLAGS = $(PLUGIN_LINK)
