/* host->spawn(), and its undoing. */
#pragma once

#include "policy/trust.h"

pid_t spawn_start(const char *const *argv, int stream, enum trust trust, struct error *error);
void spawn_end(void);
