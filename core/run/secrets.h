#pragma once

#include "policy/policy.h"

/* Adds the tier's variables, and its secrets as their files now have them. */
int tier_environment(const struct tier *tier, struct strings *environment, struct error *error);
