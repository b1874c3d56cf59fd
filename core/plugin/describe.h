/* What plugins say of themselves. They are loaded in a keeper, and nothing is run. */
#pragma once

#include "common/json.h"
#include "policy/policy.h"

/* A module's kind, ABI, options and what it enforces; or NULL. */
json_object *describe_module(const char *module, struct error *error);

/*
 * Loads every plugin of the policy, and checks each against the tiers that use it. Gives each
 * instance's options with their defaults filled in; or NULL.
 */
json_object *describe_instances(const struct policy *policy, struct error *error);
