/* A log that many runs append to at once, and that keeps room for the end of each. */
#pragma once

#include "common/buffer.h"

struct logfile {
    const char *path;
    bool sync;   /* wait until each record is on the disk */
    int started; /* the file that has this run's start, and room for its end; or -1 */
};

int logfile_start(struct logfile *log, const struct buffer *line, struct error *error);

/* Also for a run that had no start. */
int logfile_end(struct logfile *log, const struct buffer *line, struct error *error);
