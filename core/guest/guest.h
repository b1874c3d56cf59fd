/*
 * The guest: runs job after job in its box, and speaks frames on stdin and stdout.
 *
 * sbx-guest is this and little else. A launcher that builds a box around itself links it instead,
 * which saves an exec.
 */
#pragma once

#include "guest/box.h"

/*
 * Gives the exit status. Nothing that it started is alive by then. Every descriptor from 3 up must
 * be closed on exec: begin with close_others().
 */
int guest_main(struct guest_box *box);

/* Tells the host why there is no box. Gives the exit status. */
int guest_refuse(const struct error *error);
