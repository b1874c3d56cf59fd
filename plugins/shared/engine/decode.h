/* The streams that an engine sends, decoded from pieces of any size. Nothing here does I/O. */
#pragma once

#include "common/buffer.h"

/*
 * Takes the head of an HTTP reply off the front of `received`. Gives its status, 0 if it is not
 * all there yet, or -1.
 */
int decode_head(struct buffer *received, struct error *error);

/* An attached container's output, where stdout and stderr take turns in frames. Starts zeroed. */
struct frames {
    struct buffer output;
    struct buffer errors; /* the start of stderr, and of the engine's own errors */

    unsigned char header[8];
    size_t header_size;
    uint32_t remaining; /* of the payload */
};

int decode_frames(struct frames *frames, const char *data, size_t size, struct error *error);
void frames_free(struct frames *frames);

/* The report of a pull: a JSON object on each line. Starts zeroed. */
struct pull_report {
    char status[160]; /* the latest news, fit for a terminal */
    struct buffer line;
};

/* Fails with the engine's words if the pull did. */
int decode_pull(struct pull_report *report, const char *data, size_t size, struct error *error);

/* What an engine's error reply says, on one line. The result is allocated. */
char *decode_refusal(const struct buffer *body);
