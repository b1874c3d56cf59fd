noinst_PROGRAMS += lib/sbx_audit.so
plugin_DATA += lib/sbx_audit.so
lib_sbx_audit_so_SOURCES = plugins/audit/audit.c \
	plugins/audit/logfile.c plugins/audit/logfile.h \
	plugins/audit/record.c plugins/audit/record.h \
	plugins/audit/syslog.c plugins/audit/syslog.h
lib_sbx_audit_so_LDFLAGS = $(PLUGIN_LINK)
lib_sbx_audit_so_LDADD = libcommon.a

dist_man_MANS += plugins/audit/sbx-audit.8

if HAVE_CHECK
check_PROGRAMS += plugins/audit/record_test
TESTS += plugins/audit/record_test
plugins_audit_record_test_SOURCES = plugins/audit/record_test.c plugins/audit/record.c
plugins_audit_record_test_LDADD = libcommon.a $(JSON_LIBS) $(CHECK_LIBS)
endif
