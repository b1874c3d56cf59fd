/* A cgroup of the broker's own, from the user's systemd manager. */
#pragma once

#include <sys/types.h>

/*
 * Moves this process, which has no children yet, into a new scope with Delegate=yes, where a
 * backend can make a cgroup for each box. systemd removes the scope once it is empty. Stays in a
 * unit that is delegated already, and wherever a move is unwanted or fails.
 *
 * `owner` is a private broker's, or 0. The caller has blocked SIGHUP, SIGINT and SIGTERM.
 */
void scope_enter(pid_t owner);
