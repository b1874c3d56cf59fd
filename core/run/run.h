/* The one way that a program is run: guards, then the backend, then audit. */
#pragma once

#include "run/box.h"
#include "run/job.h"
#include "run/result.h"

struct call {
    const struct job *job;
    struct feed *feed;
    struct sink *sink;
    int cancel; /* the run ends when this hangs up; or -1 */
};

/*
 * Forks, so it is not for a process with threads. `waiting` is a warm box, or NULL. It is used if
 * it is just what a cold one would be. It serves no other run afterwards.
 */
void sbx_run(const struct policy *policy, const struct sbx_caller *caller, const struct call *call,
             struct box *waiting, struct result *result);
