/* A box, from inside: what all of its jobs share. */
#pragma once

#include "common/buffer.h"
#include "guest/cgroup.h"

/* Totals since the box was made. A job's own figures are the rise from its start to its end. */
struct counters {
    int64_t cpu_microseconds;
    int64_t oom_kills;
    int64_t forks_refused;
    int64_t writes_refused;
};

struct guest_box;

/* How `processes` and `disk` are enforced and the filter is loaded, which depends on the box. */
struct enforcer {
    /* Called once the limits are known. Fails unless they will hold. */
    int (*prepare)(struct guest_box *box, struct error *error);

    /* Optional. Runs in a program's process just before exec, sharing the guest's memory. */
    int (*confine)(const struct guest_box *box, struct error *error);

    /* Called when that process has been through exec. */
    int (*started)(const struct guest_box *box, pid_t program, struct error *error);

    /* Optional. Gets every result of waitpid(). */
    void (*waited)(pid_t task, int status);

    /* Whether there has ever been a process or thread other than `program`. */
    bool (*has_forked)(pid_t program);

    /* Adds the memory that belongs to no process. True if the box is so far past `disk` that it
     * must end. */
    bool (*measure_files)(const struct guest_box *box, uint64_t *memory);

    /* Fills in forks_refused and writes_refused. */
    void (*count_refusals)(const struct guest_box *box, struct counters *counters);
};

struct guest_box {
    /* Set by whoever calls guest_main(). */
    const char *scratch; /* the one writable folder; the work folder is made in it */
    int proc;            /* a procfs that shows the guest and its descendants */
    struct cgroup cgroup;
    const struct enforcer *enforcer;

    /* Set from FRAME_SETUP. */
    struct sbx_limits limits;
    struct strings environment;
    int work_folder;

    /* The code of jobs that share the work folder, which is nobody's change. */
    struct strings code_files;
};
