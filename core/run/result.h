/* How a run ended. Its output and files have gone to a sink. */
#pragma once

#include "common/protocol.h"
#include "policy/policy.h"

enum status {
    STATUS_ERROR, /* so that a result that was never filled in is no success */
    STATUS_DENIED,
    STATUS_EXITED,
    STATUS_SIGNALED,
    STATUS_TIMEOUT,
    STATUS_CPU_LIMIT,
    STATUS_MEMORY_LIMIT,
    STATUSES,
};

extern const char *const status_names[STATUSES];

/* Owns no memory. Empty texts and negative figures are unknown. */
struct result {
    enum status status;
    int exit_code, signal;
    uint64_t limits_hit; /* SBX_WALL and so on */
    bool files_left_behind;
    bool warm;
    int64_t microseconds, cpu_microseconds, peak_memory_bytes;
    char message[sizeof(struct error)];
    char denied_by[NAME_LENGTH_MAX + 1];
    char tier[NAME_LENGTH_MAX + 1], backend[NAME_LENGTH_MAX + 1];
};

#define NO_RESULT                                                                                  \
    {                                                                                              \
        .exit_code = EXIT_REFUSED, .cpu_microseconds = -1, .peak_memory_bytes = -1                 \
    }

static inline bool result_ran(const struct result *result)
{
    return result->status >= STATUS_EXITED;
}

void result_fail(struct result *result, const struct error *error);
void result_deny(struct result *result, const char *by, const struct error *error);

/* Turns the guest's account into a verdict. */
void result_judge(struct result *result, const struct ending *ending,
                  const struct sbx_limits *limits);

void send_result(struct buffer *out, const struct result *result);
bool take_result(struct frame *frame, struct result *result);
