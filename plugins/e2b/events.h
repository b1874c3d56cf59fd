/*
 * The reply to envd's Start: a Connect stream of JSON frames that tell of one process. This only
 * parses. It takes the bytes in pieces of any size, and trusts none of them.
 */
#pragma once

#include "common/buffer.h"

/* Starts zeroed. */
struct events {
    uint32_t pid;              /* 0 until the process has started */
    struct buffer output;      /* its stdout, for the caller to drop as it is used */
    struct buffer diagnostics; /* the start of its stderr */
    bool ended;
    bool succeeded;   /* it exited with 0 */
    char ending[128]; /* as envd words it: "exit status 3", "signal: killed" */

    struct buffer unparsed;
    bool closed; /* the stream's last frame has come */
};

/* Fails on anything malformed, and on an error that envd sends in place of an event. */
int events_feed(struct events *events, const char *data, size_t size, struct error *error);

/* Adds `json` as a frame, which is how Start's request travels too. */
void events_add_frame(struct buffer *out, const char *json);

void events_free(struct events *events);
