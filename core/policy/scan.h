/*
 * A pass over a policy's text before libconfig sees it. libconfig silently misreads some mistakes
 * (it drops the rest of the file, or wraps a number), and its versions differ on others.
 */
#pragma once

#include "common/buffer.h"

/* Blanks out what is harmless, in place, and refuses what is not. Sets *line on failure. */
int scan_policy(struct buffer *text, unsigned *line, struct error *error);
