# For plugins that speak HTTP. Link it before libbase.a, and add $(CURL_LIBS).
noinst_LIBRARIES += libhttp.a
libhttp_a_SOURCES = plugins/common/http.c plugins/common/http.h
