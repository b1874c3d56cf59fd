# For plugins that speak HTTP. Link it before libcommon.a, and add $(CURL_LIBS).
noinst_LIBRARIES += libhttp.a
libhttp_a_SOURCES = plugins/shared/http.c plugins/shared/http.h
