/* One of the program's output streams, cut to its head and tail if it passes the limit. */
#pragma once

#include "common/protocol.h"

struct output {
    enum frame_type type;
    int fd; /* -1 after its end */
    uint64_t head_left;
    size_t tail_size;
    struct buffer tail;
    bool truncated;
};

void output_limit(struct output *output, uint64_t limit);

/* One read. The head goes to `out` at once. False if there was nothing to read. */
bool output_read(struct output *output, struct buffer *out);

/* Sends the tail. */
void output_finish(struct output *output, struct buffer *out);
