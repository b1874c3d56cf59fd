/* Warm boxes: made before there is a request, with the interpreter already started. */
#pragma once

#include "run/box.h"
#include "run/job.h"

/* How long a remote box waits for a program. */
#define REMOTE_IDLE (300 * SECOND)

/* Makes a box for the tier's pool, and waits until it is ready or `cancel` hangs up. */
int warm_open(struct box *box, const struct policy *policy, const struct tier *tier, int cancel,
              struct error *error);

/* Whether one of the tier's warm boxes could honour the request. Reads no code, files or args. */
bool warm_suits(const struct tier *tier, const struct job *job);

/* Whether a waiting box is still alive, and has the secrets that a cold one would be given now. */
bool warm_matches(const struct box *waiting, const struct box *cold);
