/* Holding `disk` with no file system of the box's own: by counting. */
#pragma once

#include "guest/box.h"

void usage_begin(const char *scratch, const struct sbx_limits *limits);

/* Whether the program may make one more file. */
bool usage_admits_a_file(void);

/*
 * Files that are already open can each grow to `disk`, so the total can pass it. This says whether
 * it has reached twice that, and adds the total to *memory.
 */
bool usage_is_far_over(const struct guest_box *box, uint64_t *memory);
