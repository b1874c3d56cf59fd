# One fragment for each plugin.
include plugins/common/http.mk
include plugins/e2b/local.mk
