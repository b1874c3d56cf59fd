/* A worker is the broker's process for one run. It may make a warm box before it has a client. */
#pragma once

#include "policy/policy.h"

/* What a worker tells the broker, in one byte. Its link closes once its box is gone. */
enum {
    WORKER_READY = 'r',
    WORKER_READY_REMOTE = 'R',
    WORKER_SPOILED = 's',  /* its box failed or died; a message follows */
    WORKER_FINISHED = 'f', /* its client has the result */
};

/* Serves `client`, from which `route` has already been read. */
void worker_serve(const struct policy *policy, int link, int client, const struct buffer *route);

/* Makes a warm box, and waits on `link` for a client. */
void worker_wait(const struct policy *policy, int link, const struct tier *tier);

/* Answers a client with an `error` result, without waiting for it. */
void refuse_client(int client, const struct error *error);
