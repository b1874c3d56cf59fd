/* What can be said of a job without the policy. */
#pragma once

#include "policy/policy.h"

/* Refuses what is too large or malformed. */
int job_check(const struct job *job, struct error *error);

/* Makes code that was saved on Windows run like any other. Refuses UTF-16. */
int job_clean_code(struct job *job, struct error *error);
