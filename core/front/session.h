/* How a command gets programs run: through the policy's broker if it names one, or else here. */
#pragma once

#include "front/capture.h"
#include "front/inputs.h"
#include "run/run.h"

struct session {
    struct policy *policy;
    int door; /* to a private broker, or -1 */
};

#define NO_SESSION                                                                                 \
    {                                                                                              \
        .door = -1                                                                                 \
    }

/* `chosen` is from --policy, or NULL. */
int session_open(struct session *session, const char *chosen, struct error *error);

/*
 * Lets session_run() be called from several threads at once, and keeps `tier`'s pool warm. Call it
 * before starting any thread.
 */
int session_share(struct session *session, const struct tier *tier, struct error *error);

/* Names the program, runs it, and always fills in the result. `cancel` is as in struct call. */
void session_run(const struct session *session, struct request *request, struct inputs *inputs,
                 struct capture *capture, int cancel, struct result *result);

void session_close(struct session *session);
#define cleanup_session CLEANUP(session_close)
