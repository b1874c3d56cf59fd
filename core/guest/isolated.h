/* The enforcer for a box that has its own processes, and its own file system for /tmp. */
#pragma once

#include "guest/box.h"

extern const struct enforcer isolated_enforcer;

/* The two halves of its prepare(), for a launcher that completes the box between them. */
int isolated_restrict(const struct guest_box *box, struct error *error);
int isolated_verify(const struct guest_box *box, struct error *error);
