/*
 * The guest: runs one program, and speaks frames on stdin and stdout.
 *
 * sbx-guest is this and little else. A launcher that builds a box around itself links it instead,
 * which saves an exec.
 */
#pragma once

#include "guest/cgroup.h"

/* For a box that shares the host's processes and files, and so must be stood over. */
struct supervisor {
    /* Whether the box is past `disk`. Adds to *memory what its files hold in memory. */
    bool (*over_disk)(const struct sbx_limits *limits, uint64_t *memory);

    /* Answers whatever made `fd` readable. Gives the limits that were hit. */
    uint64_t (*serve)(const struct sbx_limits *limits);
    int fd;

    /* How it holds these two limits, for `sbx doctor`. */
    const char *holds_disk;
    const char *holds_processes;
};

struct guest_box {
    const char *scratch; /* the one writable folder; the work folder is made in it */
    int proc;            /* a procfs that shows the guest and its descendants */
    struct cgroup cgroup;

    /*
     * Optional. Runs in the program's process just before exec, sharing the guest's memory. With a
     * supervisor it shares the guest's descriptors too, and must unshare them.
     */
    int (*confine)(const struct sbx_limits *limits, struct error *error);
    struct supervisor *supervisor;
};

/* Gives the exit status. Nothing that it started is alive by then. */
int guest_main(struct guest_box *box);

/* Tells the host why there is no box. Gives the exit status. */
int guest_refuse(const struct error *error);
