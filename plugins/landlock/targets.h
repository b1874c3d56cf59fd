/* Calls that name another process: signals (which Landlock scopes only from ABI 6), and tuning. */
#pragma once

#include "landlock/task.h"

/* False too for a call that is not one of those. */
bool aims_within_the_box(const struct syscall *call);
