/* What the log says of a run: one line of JSON, in printable ASCII. */
#pragma once

#include <sbx/plugin.h>

#include "common/buffer.h"

#include <time.h>

/* Changes only if a field goes, or changes its meaning. */
#define RECORD_VERSION 1

/* No end record is longer, whatever the caller sent. */
#define END_RECORD_MAX (8 * KIB)

void record_start(struct buffer *line, const struct sbx_run *run, struct timespec time,
                  bool with_code);
void record_end(struct buffer *line, const struct sbx_run *run, struct timespec time,
                const struct sbx_outcome *outcome);
