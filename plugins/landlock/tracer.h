/*
 * What Landlock cannot judge, the filter sends here. It uses ptrace, and not seccomp's
 * notifications, because a signal can fail a notified fork() or open() with EINTR, and because the
 * kernel kills every traced task if the guest dies.
 */
#pragma once

#include "guest/guest.h"

const struct supervisor *tracer_new(const char *scratch, bool network);
