/* Cuts a stream into lines of JSON, however it was saved and however it arrives. */
#pragma once

#include "common/buffer.h"
#include "common/json.h"

#define LINE_SIZE_MAX (256 * MIB)
#define VALUES_MAX 250000

/* Starts zeroed. */
struct lines {
    struct buffer held;
    bool ended;        /* nothing more will be added to `held` */
    uint64_t consumed; /* bytes of the stream that are dealt with */

    size_t number;
    size_t searched; /* this much of `held` has no newline */
    size_t lent;     /* this much of `held` is the line that was last given */
    bool skipping;   /* to the end of a line that was too long */
};

struct line {
    size_t number, size;
    json_object *json; /* NULL if it could not be parsed */
    bool faulty;
    struct error fault;
};

/* One read() from `fd`. */
int lines_read(struct lines *lines, int fd, struct error *error);

/* Fills in the next line that is not blank, if one is here. */
bool lines_next(struct lines *lines, struct line *line);

void line_free(struct line *line);
