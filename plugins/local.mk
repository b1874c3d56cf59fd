# One fragment for each plugin.
include plugins/common/http.mk
