/*
 * The guest: runs one program, and speaks frames on stdin and stdout.
 *
 * sbx-guest is this and little else. A launcher that builds a box around itself links it instead,
 * which saves an exec.
 */
#pragma once

#include "guest/cgroup.h"

/* For a box that shares the host's processes and files, where the program has to be traced. */
struct supervisor {
    /* Takes hold of the program, which has just been through exec. `limits` outlives it. */
    int (*attach)(pid_t program, const struct sbx_limits *limits, struct error *error);

    /* Hears every result of waitpid(). */
    void (*hear)(pid_t task, int status);

    /* Whether the box is so far past `disk` that it must end. Adds its files to *memory. */
    bool (*over_disk)(uint64_t *memory);

    /* Whether the program has ever started a process or a thread. */
    bool (*has_forked)(void);

    /* Which of SBX_DISK and SBX_PROCESSES have made a call fail. */
    uint64_t (*limits_hit)(void);
};

struct guest_box {
    const char *scratch; /* the one writable folder; the work folder is made in it */
    int proc;            /* a procfs that shows the guest and its descendants */
    struct cgroup cgroup;

    /* Optional. Completes the box, `proc` included, while the guest is already under the filter. */
    int (*complete)(struct guest_box *box, struct error *error);

    /* Optional. Runs in the program's process just before exec, sharing the guest's memory. */
    int (*confine)(const struct sbx_limits *limits, struct error *error);
    const struct supervisor *supervisor;
};

/*
 * Gives the exit status. Nothing that it started is alive by then. Every descriptor from 3 up must
 * be closed on exec: begin with close_others().
 */
int guest_main(struct guest_box *box);

/* Tells the host why there is no box. Gives the exit status. */
int guest_refuse(const struct error *error);
