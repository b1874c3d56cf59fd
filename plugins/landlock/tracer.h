/*
 * What Landlock cannot judge, the filter sends here. It uses ptrace, and not seccomp's
 * notifications, because a signal can fail a notified fork() or open() with EINTR, and because the
 * kernel kills every traced task if the guest dies.
 */
#pragma once

#include "guest/box.h"

void tracer_allow_network(bool network);

/* The parts of a struct enforcer. */
int tracer_prepare(struct guest_box *box, struct error *error);
int tracer_attach(const struct guest_box *box, pid_t program, struct error *error);
void tracer_handle(pid_t id, int status);
bool tracer_has_forked(pid_t program);
void tracer_count_refusals(const struct guest_box *box, struct counters *counters);
