/*
 * The broker: takes clients, queues them fairly, and gives each to a worker. It loads no plugin
 * and never waits on a client, so nothing that one run does can hold up another.
 *
 * `sbx serve` is a broker on a socket. `sbx batch` and `sbx mcp` start a private one if the policy
 * names none, which is how they run programs side by side and keep warm boxes.
 */
#pragma once

#include "policy/policy.h"

/* Serves until SIGTERM or SIGINT. Reloads `chosen` (as for policy_load) into *policy on SIGHUP. */
int broker_serve(struct policy **policy, const char *chosen, int listener, struct error *error);

/*
 * Forks a broker for this process alone, with warm boxes only for `tier` and for tiers that it is
 * then asked for. Gives a socket to send it connections on. It ends when that is closed.
 */
int broker_start_private(struct policy *policy, const struct tier *tier, struct error *error);
