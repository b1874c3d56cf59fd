/* What a caller asks for. Its input files and stdin come from a feed. */
#pragma once

#include "common/protocol.h"
#include "policy/policy.h"

#define CODE_MAX (64 * MIB)

/* Starts zeroed. The texts belong to whoever filled it in. */
struct job {
    const char *tier;     /* NULL for the default */
    const char *language; /* NULL for the default */
    bool exec;            /* `args` is a whole command, and there is no code */
    struct buffer code;
    const char *name; /* of the code's file in the work folder */
    struct strings args;
    struct strings env;       /* NAME=VALUE */
    struct sbx_limits limits; /* 0 where the tier's own applies */
    enum returns returns;
    uint64_t input_bytes; /* announced, so that too much can be refused before it is sent */
    bool diagnosing;
};

void job_free(struct job *job);
#define cleanup_job CLEANUP(job_free)

/* Checks what does not depend on the policy. */
int job_check(const struct job *job, struct error *error);

/* Makes code that was saved on Windows run like any other. Refuses UTF-16. */
int job_clean_code(struct job *job, struct error *error);
