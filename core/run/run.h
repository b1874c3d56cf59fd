/* The one way that a program is run: guards, then a box, then audit. */
#pragma once

#include "run/box.h"
#include "run/job.h"
#include "run/result.h"

/*
 * Opens a box, runs the job in it, and closes it. `waiting` is a warm box, or NULL. It is used
 * instead if it is just what a cold one would be, and is then good only for box_close().
 *
 * Forks, so it is not for a process with threads.
 */
void sbx_run(const struct policy *policy, const struct sbx_caller *caller, const struct job *job,
             const struct job_io *io, struct box *waiting, struct result *result);
