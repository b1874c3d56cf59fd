dist_man_MANS += docs/sbx.1 docs/sbx-policy.conf.5
EXTRA_DIST += docs
