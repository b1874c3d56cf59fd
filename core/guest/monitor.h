/* The limits that cover the whole box, where the kernel does not enforce them, and its usage. */
#pragma once

#include "common/io.h"
#include "guest/box.h"

/* A child that nobody waits for takes its figures with it, so only rises are added up. */
struct tally {
    int64_t total, last_seen;
};
int64_t tally(struct tally *tally, int64_t seen);

struct monitor {
    const struct guest_box *box;
    int64_t next_check;
    int64_t oom_kills;     /* that have been acted on */
    int64_t times_crowded; /* found with as many processes as it may have */
    int64_t peak_memory_bytes;
    struct tally cpu, page_faults;
    uint64_t least_shared; /* the machine's shared memory at its lowest */
    uint64_t shared_gain;
    int64_t time_to_fill; /* the CPU time that using up the rest of `memory` would take */
    int64_t cpu_when_measured, cores;
    pid_t first_program;
    bool has_forked;
};

/* The time between two checks, for a box that is close to a limit. */
#define CHECK_INTERVAL (10 * MILLISECOND)

/* Fails unless `memory` and `cpus` will hold. `notes`, if given, learns how each limit is enforced.
 */
int monitor_prepare(struct monitor *monitor, struct buffer *notes, struct error *error);

/* Called as each program starts. If it is the first, the box holds at most `memory` so far. */
void monitor_start(struct monitor *monitor, pid_t program, uint64_t memory);

/* Measures, if it is time. Gives the limit for which everything in the box must be killed, or 0. */
uint64_t monitor_check(struct monitor *monitor);

/* For a program that ended between two checks and left processes behind. */
void monitor_count_survivors(struct monitor *monitor);

struct counters monitor_counters(struct monitor *monitor);
int64_t monitor_cpu(struct monitor *monitor);
int64_t monitor_peak_memory(const struct monitor *monitor);
