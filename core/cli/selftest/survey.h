/* Tiers side by side: what each blocks, and how long each takes. */
#pragma once

#include "cli/options.h"
#include "cli/runner.h"

/* Adds the tiers that the options name: those after -t, or --all, or else the default. */
int survey_choose(const struct options *options, const struct policy *policy, struct strings *tiers,
                  struct error *error);

/* Runs `print(1)`. Fails with the reason unless it printed 1. */
int survey_trivial(const struct runner *runner, const char *tier, bool diagnosing,
                   struct capture *capture, struct error *error);

/* The body of `sbx selftest` and `sbx bench`. With several tiers, each does both. */
int survey_main(const struct options *options, bool attack, bool time);
