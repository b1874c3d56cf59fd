/* Who may have written the policy and the plugins. */
#pragma once

#include "common/base.h"

enum trust {
    TRUST_CALLER, /* the caller chose the policy: refuse only what anyone could have changed */
    TRUST_ROOT,   /* the machine has a system policy: only root may have changed it */
};

/* TRUST_ROOT unless the system policy is known not to exist. */
enum trust trust_of_machine(void);

/* Checks a file and every folder above it, both as named and as links resolve. */
int trust_check(const char *path, enum trust trust, struct error *error);
