/* What a caller asks for. Its input files and stdin come from a feed. */
#pragma once

#include "policy/policy.h"
#include "wire/protocol.h"

#define CODE_MAX (64 * MIB)

/* Starts zeroed. The texts belong to whoever filled it in. */
struct request {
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

void request_free(struct request *request);
#define cleanup_request CLEANUP(request_free)

/* Checks what does not depend on the policy. */
int request_check(const struct request *request, struct error *error);

/* Makes code that was saved on Windows run like any other. Refuses UTF-16. */
int request_clean_code(struct request *request, struct error *error);
