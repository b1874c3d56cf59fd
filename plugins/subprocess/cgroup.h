/* A cgroup for each box, beneath sbx's own or beneath `parent`. */
#pragma once

#include "common/buffer.h"
#include "common/cgroup_paths.h"

#include <sbx/plugin.h>

/*
 * Gives one folder on v2. On v1 gives memory, pids, cpu and cpuacct, with "" for any not needed.
 * Gives none if `parent` is NULL and sbx's own cgroup is not writable, or is a systemd unit's and
 * not delegated: the guest then holds the limits.
 * The calling process keeps a lock on each folder until it exits.
 */
int cgroup_make(const char *parent, const struct sbx_box *box, struct strings *folders,
                struct error *error);

/* Also removes the empty cgroups of boxes whose keepers have died. */
void cgroup_remove(const char *parent, const struct sbx_box *box);
