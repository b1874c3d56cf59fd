/* The limits that the box does not hold by itself, and the program's usage. */
#pragma once

#include "common/protocol.h"
#include "guest/guest.h"

/* A child that nobody waits for takes its figures with it, so only rises are added up. */
struct tally {
    int64_t total, last_seen;
};

struct monitor {
    const struct guest_box *box;
    struct sbx_limits limits;
    struct ending ending;
    int64_t deadline, next_check;
    int64_t cpu_at_start;
    struct tally cpu, page_faults;
    uint64_t least_shared; /* the machine's shared memory at its lowest in this run */
    uint64_t shared_gain;
    int64_t time_to_fill; /* the CPU time that using up the rest of `memory` would take */
    int64_t cpu_when_weighed, cores;
    bool has_forked;
};

/* Together these fail unless every limit will hold. `notes`, if given, learns how each is held. */
int monitor_prepare(struct monitor *monitor, struct buffer *notes, struct error *error);
int monitor_verify_disk(const struct monitor *monitor, struct error *error);

/* Leaves the CPU time used so far out of the program's. */
void monitor_discount_cpu(struct monitor *monitor);

/* Starts the clock. The box already holds at most `memory`. */
void monitor_start(struct monitor *monitor, uint64_t memory);

/* Measures, if it is time. True once a limit says that the program must end. */
bool monitor_check(struct monitor *monitor, pid_t program);

/* For a program that ended between two looks and left processes behind. */
void monitor_count_survivors(struct monitor *monitor);

/* Completes watch->ending, once everything is dead. */
void monitor_finish(struct monitor *monitor);
